//! Writes an SQLite database that has one table of blobs, by SQLite's "Database File Format".
//!
//! SQLite itself is a megabyte of C, in a process that holds secrets. This is all that is needed of it.

const PAGE_SIZE: usize = 16384;
const FILE_HEADER_SIZE: usize = 100;
/// A longer row would need overflow pages. A root certificate is a tenth of this.
const MAX_ROW_SIZE: usize = PAGE_SIZE - 64;
/// As many leaves as one interior page can name.
const MAX_LEAVES: usize = 1024;

const INTERIOR_PAGE: u8 = 5;
const LEAF_PAGE: u8 = 13;
/// The schema has the first page, and the table starts at the second.
const ROOT_PAGE: u8 = 2;

/// One value of a row.
enum Value<'a> {
    Null,
    Byte(u8),
    Text(&'a str),
    Blob(&'a [u8]),
}

/// The table has the `columns` after one called `id`, which counts its rows from 1.
pub(super) fn file_with_table(
    name: &str,
    columns: &[String],
    rows: &[Vec<Option<&[u8]>>],
) -> Vec<u8> {
    // Each leaf's cells, and the id of its last row.
    let mut leaves: Vec<(Vec<Vec<u8>>, usize)> = vec![Default::default()];
    for (row, id) in rows.iter().zip(1..) {
        let blobs = row.iter().map(|blob| blob.map_or(Value::Null, Value::Blob));
        // An `INTEGER PRIMARY KEY` is stored as the row's id, and is null in the row.
        let cell = leaf_cell(id, [Value::Null].into_iter().chain(blobs));
        let size_with =
            |cells: &[Vec<u8>]| cells.iter().chain([&cell]).map(|it| it.len() + 2).sum::<usize>();
        match leaves.last_mut() {
            _ if cell.len() > MAX_ROW_SIZE => {}
            Some((cells, last_id)) if size_with(cells) <= MAX_ROW_SIZE => {
                cells.push(cell);
                *last_id = id;
            }
            _ => leaves.push((vec![cell], id)),
        }
    }
    leaves.truncate(MAX_LEAVES);

    let mut pages = Vec::new();
    if let Some((_, all_but_last)) = leaves.split_last().filter(|(_, others)| !others.is_empty()) {
        let first_leaf = u32::from(ROOT_PAGE) + 1;
        let to_cell = |((_, last_id), number): (&(_, usize), u32)| {
            [&number.to_be_bytes()[..], &varint(*last_id)].concat()
        };
        let cells: Vec<_> = all_but_last.iter().zip(first_leaf..).map(to_cell).collect();
        pages.push(page(Vec::new(), &cells, Some(first_leaf + all_but_last.len() as u32)));
    }
    pages.extend(leaves.iter().map(|(cells, _)| page(Vec::new(), cells, None)));

    let statement = format!("CREATE TABLE {name} (id INTEGER PRIMARY KEY, {})", columns.join(", "));
    let name = || Value::Text(name);
    let schema =
        [Value::Text("table"), name(), name(), Value::Byte(ROOT_PAGE), Value::Text(&statement)];
    let first = page(file_header(pages.len() as u32 + 1), &[leaf_cell(1, schema)], None);
    [first, pages.concat()].concat()
}

fn file_header(page_count: u32) -> Vec<u8> {
    let mut header = b"SQLite format 3\0".to_vec();
    header.extend((PAGE_SIZE as u16).to_be_bytes());
    // The versions for writing and reading, no reserved space, and three fixed fractions.
    header.extend([1, 1, 0, 64, 32, 32]);
    // The change counter, the size, no free pages, the schema's cookie and format, two unused
    // fields, and UTF-8.
    for field in [1, page_count, 0, 0, 1, 4, 0, 0, 1] {
        header.extend(field.to_be_bytes());
    }
    header.resize(FILE_HEADER_SIZE, 0);
    header
}

/// A page that starts with `bytes`. It is an interior one if it has a `last_child`.
fn page(mut bytes: Vec<u8>, cells: &[Vec<u8>], last_child: Option<u32>) -> Vec<u8> {
    let contents = cells.concat();
    let start = PAGE_SIZE.saturating_sub(contents.len());
    bytes.extend([if last_child.is_some() { INTERIOR_PAGE } else { LEAF_PAGE }, 0, 0]);
    bytes.extend((cells.len() as u16).to_be_bytes());
    bytes.extend((start as u16).to_be_bytes());
    bytes.push(0);
    bytes.extend(last_child.iter().flat_map(|number| number.to_be_bytes()));

    let mut offset = start;
    for cell in cells {
        bytes.extend((offset as u16).to_be_bytes());
        offset += cell.len();
    }
    bytes.resize(start, 0);
    bytes.extend(contents);
    bytes
}

fn leaf_cell<'a>(id: usize, values: impl IntoIterator<Item = Value<'a>>) -> Vec<u8> {
    let mut types = Vec::new();
    let mut body = Vec::new();
    for value in values {
        let (serial_type, bytes) = match &value {
            Value::Null => (0, &[][..]),
            Value::Byte(byte) => (1, std::slice::from_ref(byte)),
            Value::Blob(blob) => (12 + 2 * blob.len(), *blob),
            Value::Text(text) => (13 + 2 * text.len(), text.as_bytes()),
        };
        types.extend(varint(serial_type));
        body.extend(bytes);
    }
    // The header's size counts the bytes that state it.
    let header_size = types.len() + varint(types.len() + varint(types.len()).len()).len();
    let record = [varint(header_size), types, body].concat();
    [varint(record.len()), varint(id), record].concat()
}

/// Seven bits to a byte, the highest first. Each byte but the last has its top bit set.
fn varint(mut number: usize) -> Vec<u8> {
    let mut bytes = vec![(number & 0x7f) as u8];
    while number > 0x7f {
        number >>= 7;
        bytes.insert(0, (number & 0x7f) as u8 | 0x80);
    }
    bytes
}
