//! Tests of the plan for a range together with the trimming of its body.

use std::ops::Range;
use std::time::Duration;

use hyper::header::{HeaderMap, HeaderName};
use hyper::http::request::Parts;
use hyper::{Method, StatusCode};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use records::StreamFilter;

use super::body::{Layout, Trimmer};
use super::headers::content_length;
use super::plan::{RangePlan, Treatment};
use super::positions::ContentRange;
use crate::policy::RangeRefusal;

const SECRET: &[u8] = b"0123456789";
const MARGIN: u64 = SECRET.len() as u64;

/// Like the real filter, this masks only a whole secret, and holds back the end of its input.
#[derive(Default)]
struct MaskSecret(Vec<u8>);

impl StreamFilter for MaskSecret {
    fn push(&mut self, input: &[u8], output: &mut Vec<u8>) {
        for byte in input {
            self.0.push(*byte);
            if self.0 == SECRET {
                self.0.fill(b'*');
            }
            if self.0.len() == SECRET.len() {
                output.push(self.0.remove(0));
            }
        }
    }
    fn idle_timeout(&self) -> Option<Duration> {
        None
    }
    fn release(&mut self, _: &mut Vec<u8>) {}
    fn finish(&mut self, output: &mut Vec<u8>) {
        output.append(&mut self.0);
    }
}

/// Reads `name: value` pairs that are separated by `|`.
fn headers(lines: &str) -> HeaderMap {
    let mut headers = HeaderMap::new();
    for line in lines.split_terminator('|') {
        let (name, value) = line.split_once(": ").unwrap();
        headers.append(name.parse::<HeaderName>().unwrap(), value.parse().unwrap());
    }
    headers
}

fn request(method: Method, lines: &str) -> Parts {
    let (mut request, ()) = hyper::Request::new(()).into_parts();
    request.method = method;
    request.headers = headers(lines);
    request
}

fn plan(method: Method, lines: &str) -> Result<RangePlan, RangeRefusal> {
    RangePlan::prepare(&mut request(method, lines), MARGIN)
}

fn treat(plan: &RangePlan, status: u16, lines: &str) -> Result<Treatment, RangeRefusal> {
    plan.treatment(StatusCode::from_u16(status).unwrap(), &headers(lines))
}

fn trimmer(asked: &str, received: &str) -> Trimmer {
    let plan = plan(Method::GET, asked).unwrap();
    let Ok(Treatment::Trim(selection)) = treat(&plan, 206, received) else { panic!() };
    let layout = Layout::describe(&selection, &mut headers(received)).unwrap();
    Trimmer::new(&selection, layout, Box::new(MaskSecret::default()))
}

#[test]
fn every_header_that_asks_for_bytes_is_widened() {
    for name in ["range", "request-range", "request_range", "x-ms-range", "x-other-range"] {
        let mut request = request(Method::GET, &format!("{name}: bytes=20-29|x-date-range: 1-2"));
        RangePlan::prepare(&mut request, MARGIN).unwrap();
        assert_eq!(request.headers, headers(&format!("{name}: bytes=10-39|x-date-range: 1-2")));
    }
}

#[test]
fn a_range_that_says_where_to_write_is_left_alone() {
    let mut request = request(Method::PUT, "x-ms-range: bytes=512-1023");
    let plan = RangePlan::prepare(&mut request, MARGIN).unwrap();
    assert_eq!(request.headers["x-ms-range"], "bytes=512-1023");
    let receipt = "content-range: bytes 512-1023/2048|content-length: 2";
    assert_eq!(treat(&plan, 201, receipt), Ok(Treatment::Forward));
    assert_eq!(treat(&plan, 200, "content-range: bytes 512-1023/2048"), Err(RangeRefusal::Unasked));
}

#[test]
fn a_signed_range_is_refused_only_if_it_changed_and_the_server_minds() {
    for signature in [
        "authorization: AWS4-HMAC-SHA256 Credential=a, SignedHeaders=host;range, Signature=b",
        "authorization: SharedKey account:abc",
        "signature-input: sig=(\"@path\" \"range\")",
    ] {
        let changed = plan(Method::GET, &format!("range: bytes=5-|{signature}")).unwrap();
        assert_eq!(treat(&changed, 403, "content-length: 0"), Err(RangeRefusal::Signed));
        let served = treat(&changed, 206, "content-range: bytes 0-98/99");
        assert!(matches!(served, Ok(Treatment::Trim(_))));
        let unchanged = plan(Method::GET, &format!("range: bytes=0-|{signature}")).unwrap();
        treat(&unchanged, 403, "content-length: 0").unwrap();
    }
    for (signed, is_refused) in [("host%3Brange", true), ("host%3Bif-range", false)] {
        let mut request = request(Method::GET, "range: bytes=5-");
        request.uri = format!("/a?X-Amz-SignedHeaders={signed}&b=range").parse().unwrap();
        let plan = RangePlan::prepare(&mut request, MARGIN).unwrap();
        assert_eq!(treat(&plan, 403, "content-length: 0").is_err(), is_refused);
    }
}

#[test]
fn a_part_that_cannot_be_placed_is_refused() {
    let plan = plan(Method::GET, "range: bytes=20-29").unwrap();
    assert!(matches!(treat(&plan, 206, "content-range: bytes 10-39/99"), Ok(Treatment::Trim(_))));
    for (status, lines) in [
        (206, ""),
        (206, "content-type: multipart/byteranges; boundary=a"),
        (206, "content-range: bytes 20-29/99"),
        (206, "content-range: items 10-39/99"),
        (206, "content-range: bytes 10-39/99|content-length: 10"),
        (206, "content-range: bytes 10-39/99|content-range: bytes 20-49/99"),
        (200, "content-range: bytes 20-29/99"),
        (404, "content-range: bytes 10-39/99"),
        (416, "content-range: bytes */35"),
    ] {
        assert_eq!(treat(&plan, status, lines), Err(RangeRefusal::OtherRange), "{status} {lines}");
    }
}

#[test]
fn an_unasked_part_passes_only_if_it_is_whole_or_a_page_of_records() {
    let plan = plan(Method::GET, "").unwrap();
    for lines in ["content-range: bytes 0-8/9", "content-range: 0-24/319"] {
        assert_eq!(treat(&plan, 206, lines), Ok(Treatment::Forward));
    }
    for lines in ["", "content-range: bytes 0-7/9", "content-range: bytes 0-8/*"] {
        assert_eq!(treat(&plan, 206, lines), Err(RangeRefusal::Unasked));
    }
}

#[test]
fn a_200_is_doubted_if_its_length_fits_the_range() {
    for (range, response, is_doubted) in [
        ("20-29", "content-length: 31", false),
        ("20-29", "content-length: 25", true),
        ("20-29", "", true),
        ("0-9", "content-length: 19", false),
        ("0-9", "content-length: 20", true),
        ("0-", "", false),
        ("20-", "content-length: 999", true),
        ("-5", "content-length: 15", true),
        ("-5", "content-length: 16", false),
    ] {
        let plan = plan(Method::GET, &format!("range: bytes={range}")).unwrap();
        let doubted = plan.may_be_unlabelled_part(StatusCode::OK, &headers(response));
        assert_eq!(doubted, is_doubted, "{range} {response}");
    }
}

#[test]
fn a_body_of_the_wrong_length_never_completes() {
    let mut short = trimmer("range: bytes=0-4", "content-range: bytes 0-14/99");
    assert_eq!(short.push(&[b'a'; 14]).unwrap(), b"");
    short.finish().unwrap_err();

    let mut long = trimmer("range: bytes=0-4", "content-range: bytes 0-14/99");
    assert_eq!(long.push(&[b'a'; 15]).unwrap(), b"");
    long.push(b"a").unwrap_err();
}

#[test]
fn a_body_that_goes_on_past_the_margin_is_not_waited_for() {
    let mut trimmer = trimmer("range: bytes=0-4", "content-range: bytes 0-999/1000");
    assert_eq!(trimmer.push(&[b'a'; 50]).unwrap(), b"aaaaa");
}

fn any_range() -> impl Strategy<Value = String> {
    prop_oneof![
        4 => (0..130, 0..25).prop_map(|(first, more)| format!("{first}-{}", first + more)),
        1 => (0..130).prop_map(|first| format!("{first}-")),
        1 => (0..130).prop_map(|length| format!("-{length}")),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(206),
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_client_gets_exactly_its_ranges_of_the_masked_object(
        fillers in prop::collection::vec("[a-z]{0,30}", 2..5),
        ranges in prop::collection::vec(any_range(), 1..4),
        chunk_size in 1..40_usize,
    ) {
        let object = fillers.join(str::from_utf8(SECRET).unwrap());
        let masked = fillers.join(&"*".repeat(SECRET.len()));
        let total = object.len() as u64;
        let plan = plan(Method::GET, &format!("range: bytes={}", ranges.join(","))).unwrap();
        let RangePlan::Widened(widened) = &plan else { panic!() };
        let wanted = widened.asked.select(Some(total)).unwrap();
        let served = ContentRange { bytes: widened.sent.within(total), total: Some(total) };
        if served.bytes.is_empty() {
            prop_assert!(wanted.is_empty());
            return Ok(());
        }
        let treatment = treat(&plan, 206, &format!("content-range: {served}")).unwrap();
        let Treatment::Trim(selection) = treatment else {
            prop_assert!(wanted.is_empty());
            prop_assert_eq!(treatment, Treatment::Unsatisfiable { total });
            return Ok(());
        };

        let slice = |text: &str, bytes: &Range<u64>| {
            text.as_bytes()[bytes.start as usize..bytes.end as usize].to_vec()
        };
        let mut headers = HeaderMap::new();
        let layout = Layout::describe(&selection, &mut headers).unwrap();
        let mut trimmer = Trimmer::new(&selection, layout, Box::new(MaskSecret::default()));
        let mut body = Vec::new();
        for chunk in slice(&object, &served.bytes).chunks(chunk_size) {
            body.extend(trimmer.push(chunk).unwrap());
        }
        body.extend(trimmer.finish().unwrap());

        let mut expected = Vec::new();
        if let [bytes] = wanted.as_slice() {
            expected = slice(&masked, bytes);
        } else {
            let (_, boundary) = headers["content-type"].to_str().unwrap().split_once('=').unwrap();
            for bytes in &wanted {
                let range = format!("bytes {}-{}/{total}", bytes.start, bytes.end - 1);
                expected.extend(format!("\r\n--{boundary}\r\nContent-Range: {range}\r\n\r\n").bytes());
                expected.extend(slice(&masked, bytes));
            }
            expected.extend(format!("\r\n--{boundary}--\r\n").bytes());
        }
        prop_assert_eq!(content_length(&headers), Some(body.len() as u64));
        prop_assert_eq!(body, expected);
    }
}
