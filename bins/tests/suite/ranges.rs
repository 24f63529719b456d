//! Ranges through a route with a credential: they give the right bytes, and no piece of a secret.
//!
//! `api.test` has the route. `other.test` is the same server with no route, so it is the control.

use crate::rig::{CANARY, Ran, Rig, Run, Upstream, require};

const VERSIONS: [&str; 2] = ["--http1.1", "--http2"];
/// The size of the object `data`, and of `echo`.
const SIZE: usize = 10_000;
/// Where the secret lies in `echo`.
const SECRET_AT: usize = 5000;
/// How far a range is widened on each side, for a secret of this length.
const MARGIN: usize = 512;
/// The marker, cut to the secret's length.
const MASKED: &str = "[REDACTED:KEY";

const BOTO3: &str = r#"
import boto3, sys
bucket, name = sys.argv[2:]
s3 = boto3.client("s3", endpoint_url=sys.argv[1], region_name="us-east-1",
                  aws_access_key_id="fake", aws_secret_access_key="fake")
s3.download_file(bucket, name, "saved")
"#;

/// A sandbox with a route to `objects.js`.
struct Store {
    _server: Upstream,
    rig: Rig,
}

impl Store {
    fn new() -> Self {
        let rig = Rig::new();
        Upstream::certify(&rig, &["api.test", "other.test"]);
        rig.write("~/tls/objects.js", include_str!("rig/objects.js"));
        rig.write("~/tls/objects/data", data());
        rig.write("~/tls/objects/echo", echo(CANARY));
        rig.write("download.py", BOTO3);
        let server = Upstream::script(&rig, "exec node objects.js");
        let address = &server.address;
        rig.global(&format!(
            "secrets.KEY = {{ source = 'env', from = 'HOST_KEY' }}
            [network]
            allow = ['other.test']
            extra_ca = ['~/tls/ca.pem']
            hosts = {{ 'api.test' = '{address}', 'other.test' = '{address}' }}
            [[network.routes]]
            host = 'api.test'
            allow = ['* /public/**']
            [[network.routes]]
            host = 'api.test'
            inject = {{ header = 'Authorization', value = 'Bearer {{secret}}', secret = 'KEY' }}"
        ));
        Self { _server: server, rig }
    }

    fn run(&self, script: &str) -> Ran {
        self.rig.inside(script).env("HOST_KEY", CANARY).run()
    }

    /// One request to the routed host.
    fn get(&self, path: &str, options: &str) -> Answer {
        self.get_from("api.test", path, options)
    }

    /// The same request to the host that has no route.
    fn get_unrouted(&self, path: &str, options: &str) -> Answer {
        self.get_from("other.test", path, options)
    }

    fn get_from(&self, host: &str, path: &str, options: &str) -> Answer {
        let curl = format!("curl -sS -i --suppress-connect-headers 'https://{host}{path}'");
        self.run(&format!("{curl} {options} > answer")).ok();
        let bytes = std::fs::read(self.rig.path("answer")).unwrap();
        let text = String::from_utf8_lossy(&bytes);
        let (head, body) = text.split_once("\r\n\r\n").unwrap();
        let status = head.split(' ').nth(1).unwrap().parse().unwrap();
        Answer { status, head: head.to_lowercase(), body: body.to_owned() }
    }

    /// Saves an object as `saved`, with boto3.
    fn download(&self, host: &str, bucket: &str, name: &str) -> Ran {
        let python = "AWS_EC2_METADATA_DISABLED=true /usr/bin/python3";
        self.run(&format!("rm -f saved; {python} download.py https://{host} {bucket} {name}"))
    }

    fn add_large_object(&self, mebibytes: usize) {
        let script = format!("head -c {mebibytes}M /dev/urandom > ~/tls/objects/large");
        self.rig.outside(&script).run().ok();
    }

    #[track_caller]
    fn assert_saved(&self, name: &str) {
        self.rig.outside(&format!("cmp saved ~/tls/objects/{name}")).run().ok();
    }

    fn bytes_served(&self) -> usize {
        self.rig.read("~/tls/served.log").lines().map(|line| line.parse::<usize>().unwrap()).sum()
    }
}

#[derive(Debug)]
struct Answer {
    status: u16,
    /// The status line and the headers, in lower case.
    head: String,
    body: String,
}

impl Answer {
    fn header(&self, name: &str) -> Option<&str> {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    /// Asserts that this is the bytes of `object` from `first` to `last`, and says so.
    #[track_caller]
    fn assert_part(&self, object: &str, first: usize, last: usize) {
        assert_eq!(self.status, 206, "{self:?}");
        let range = format!("bytes {first}-{last}/{}", object.len());
        assert_eq!(self.header("content-range"), Some(&*range));
        assert_eq!(self.header("content-length"), Some(&*(last - first + 1).to_string()));
        assert_eq!(Some(&*self.body), object.get(first..=last));
    }

    #[track_caller]
    fn assert_whole(&self, object: &str) {
        assert_eq!(self.status, 200, "{self:?}");
        assert_eq!(self.body, object);
    }

    #[track_caller]
    fn assert_refused(&self, reason: &str) {
        assert_eq!(self.status, 403, "{self:?}");
        assert!(self.body.starts_with("error[route-denied]"), "{self:?}");
        assert!(self.body.contains(reason), "{self:?}");
    }
}

/// Text in which no stretch is like another.
fn data() -> String {
    (0..SIZE / 5).map(|number| format!("{number:04} ")).collect()
}

/// `data`, with `secret` written over its middle.
fn echo(secret: &str) -> String {
    let mut text = data();
    text.replace_range(SECRET_AT..SECRET_AT + secret.len(), secret);
    text
}

#[test]
fn boto3_downloads_a_large_object_in_parts() {
    require!(USER_NAMESPACES, NODE, OPENSSL, PYTHON_BOTO3);
    let store = Store::new();
    store.add_large_object(20);
    store.download("api.test", "plain", "large").ok();
    store.assert_saved("large");
    assert_eq!(store.rig.read("~/tls/served.log").lines().count(), 3);
    assert!(store.bytes_served() < (20 << 20) + 10_000);
}

#[test]
fn boto3_gets_no_secret_that_lies_across_two_parts() {
    require!(USER_NAMESPACES, NODE, OPENSSL, PYTHON_BOTO3);
    let store = Store::new();
    let object = |secret: &str| format!("{}{secret}", ".".repeat((8 << 20) - 6));
    store.rig.write("~/tls/objects/large", object(CANARY));
    store.download("other.test", "plain", "large").ok();
    store.assert_saved("large");
    store.download("api.test", "plain", "large").ok();
    assert!(store.rig.read("saved") == object(MASKED));
}

#[test]
fn every_form_of_range_gives_its_bytes() {
    require!(USER_NAMESPACES, CURL, NODE, OPENSSL);
    let store = Store::new();
    for version in VERSIONS {
        for (range, first, last) in [
            ("0-0", 0, 0),
            ("3000-3999", 3000, 3999),
            ("7000-", 7000, 9999),
            ("0-", 0, 9999),
            ("-25", 9975, 9999),
            ("-20000", 0, 9999),
            ("9990-20000", 9990, 9999),
            ("9999-99999999999999999999999", 9999, 9999),
        ] {
            let answer = store.get("/plain/data", &format!("{version} -r {range}"));
            answer.assert_part(&data(), first, last);
        }
    }
}

#[test]
fn no_form_of_range_reads_a_secret_in_pieces() {
    require!(USER_NAMESPACES, CURL, NODE, OPENSSL);
    let store = Store::new();
    // Each line of the output is put together from ranges that hold only a piece of the secret.
    let probe = |host: &str, version: &str| {
        format!(
            "get() {{ curl -fsS {version} https://{host}/plain/echo -r $1; }}
            for at in $(seq 5000 5012); do get $at-$at; done; echo
            get 5000-5000; for at in 4997 5001 5005; do get $at-$((at + 7)) | tail -c 4; done; echo
            get 0-5005 | tail -c 6; get 5006- | cut -c -7
            get 5000-5000; get -4999 | cut -c -12"
        )
    };
    for version in VERSIONS {
        assert_eq!(store.run(&probe("other.test", version)).ok(), [CANARY; 4].join("\n"));
        assert_eq!(store.run(&probe("api.test", version)).ok(), [MASKED; 4].join("\n"));
    }
}

#[test]
fn the_margin_covers_the_longest_form_of_a_secret() {
    require!(USER_NAMESPACES, CURL, NODE, OPENSSL);
    let store = Store::new();
    let hex: String = CANARY.bytes().map(|byte| format!("{byte:02x}")).collect();
    let digits: Vec<String> = hex.chars().map(String::from).collect();
    let stretched = digits.join(&"\n".repeat(15));
    store.rig.write("~/tls/objects/stretched", echo(&stretched));
    let probe = |host: &str| {
        let curl = format!("curl -fsS https://{host}/plain/stretched -r $at-$at");
        store.run(&format!("for at in $(seq 5000 16 5400); do {curl}; done"))
    };
    assert_eq!(probe("other.test").ok(), hex);
    assert_eq!(probe("api.test").ok(), format!("[{}", "*".repeat(hex.len() - 1)));
}

#[test]
fn a_content_type_does_not_change_how_a_range_is_masked() {
    require!(USER_NAMESPACES, CURL, NODE, OPENSSL);
    let store = Store::new();
    // Read as gRPC, the widened body would start with a message that ends within the secret.
    let mut object = echo(CANARY);
    let widened_start = SECRET_AT - MARGIN;
    object.replace_range(widened_start..widened_start + 5, "\0\0\0\x02\0");
    store.rig.write("~/tls/objects/framed", &object);
    let masked = object.replace(CANARY, MASKED);
    store.get_unrouted("/grpc/framed", "-r 5000-5012").assert_part(&object, 5000, 5012);
    store.get("/grpc/framed", "-r 5000-5012").assert_part(&masked, 5000, 5012);
    assert_eq!(store.bytes_served(), 2 * CANARY.len() + 2 * MARGIN);
}

#[test]
fn a_download_resumes_and_then_has_nothing_left_to_fetch() {
    require!(USER_NAMESPACES, CURL, NODE, OPENSSL);
    let store = Store::new();
    store.add_large_object(2);
    for version in VERSIONS {
        let curl = format!("curl -sS {version} https://api.test/plain/large -o saved");
        let script = format!("{curl} -r 0-1999999; {curl} -C -; {curl} -C - -w %{{http_code}}");
        assert_eq!(store.run(&script).ok(), "416");
        store.assert_saved("large");
    }
    assert!(store.bytes_served() < (4 << 20) + 10_000);
}

#[test]
fn resuming_within_a_secret_does_not_give_its_rest() {
    require!(USER_NAMESPACES, CURL, NODE, OPENSSL);
    let store = Store::new();
    for (host, secret) in [("other.test", CANARY), ("api.test", MASKED)] {
        let curl = format!("curl -fsS https://{host}/plain/echo -o saved");
        store.run(&format!("{curl} -r 0-5003; {curl} -C -")).ok();
        assert_eq!(store.rig.read("saved"), echo(secret));
    }
}

#[test]
fn a_range_past_the_end_gets_a_416_and_none_of_the_margin() {
    require!(USER_NAMESPACES, CURL, NODE, OPENSSL);
    let store = Store::new();
    store.get("/plain/data", "-r 9999-").assert_part(&data(), 9999, 9999);
    for version in VERSIONS {
        for range in ["10000-", "10000-10005", "50000-", "-0"] {
            let answer = store.get("/plain/data", &format!("{version} -r {range}"));
            assert_eq!(answer.status, 416, "{answer:?}");
            assert_eq!(answer.header("content-range"), Some("bytes */10000"));
            assert_eq!(answer.body, "");
        }
    }
}

#[test]
fn several_ranges_come_as_a_multipart_body_with_the_secret_masked() {
    require!(USER_NAMESPACES, CURL, NODE, OPENSSL, PYTHON);
    let store = Store::new();
    let parser = r#"
import email, sys
message = email.message_from_bytes(sys.stdin.buffer.read().split(b"\r\n", 1)[1])
assert message.get_content_type() == "multipart/byteranges" and not message.defects
for part in message.get_payload():
    print(part["content-type"], part["content-range"], part.get_payload())
"#;
    store.rig.write("parts.py", parser);
    for version in VERSIONS {
        let curl = format!("curl -fsS -i --suppress-connect-headers {version}");
        let ranges = "5006-5012,5-8,5000-5005,-3,20000-";
        let script = format!("{curl} https://api.test/plain/echo -r {ranges} | python3 parts.py");
        let expected = "text/plain bytes 5-8/10000 0001\n\
            text/plain bytes 5000-5005/10000 [REDAC\n\
            text/plain bytes 5006-5012/10000 TED:KEY\n\
            text/plain bytes 9997-9999/10000 99 ";
        assert_eq!(store.run(&script).ok(), expected);
    }
    store.get("/plain/echo", "-r 5000-5006,5003-5011").assert_part(&echo(MASKED), 5000, 5011);
}

#[test]
fn if_range_gives_the_part_or_the_whole_and_both_are_masked() {
    require!(USER_NAMESPACES, CURL, NODE, OPENSSL);
    let store = Store::new();
    for range in ["5001-5005", "5001-"] {
        let stale = format!("-r {range} -H 'If-Range: \"v0\"'");
        store.get_unrouted("/plain/echo", &stale).assert_whole(&echo(CANARY));
        store.get("/plain/echo", &stale).assert_whole(&echo(MASKED));
    }
    let fresh = store.get("/plain/echo", "-r 5001-5005 -H 'If-Range: \"v1\"'");
    fresh.assert_part(&echo(MASKED), 5001, 5005);
}

#[test]
fn a_part_is_described_without_the_checksums_of_other_bytes() {
    require!(USER_NAMESPACES, CURL, NODE, OPENSSL);
    let store = Store::new();
    for options in ["-r 5000-5000", "-r 5000-5000 --head"] {
        let control = store.get_unrouted("/plain/echo", options);
        let answer = store.get("/plain/echo", options);
        assert_eq!(answer.status, 206);
        assert_eq!(answer.header("content-range"), Some("bytes 5000-5000/10000"));
        assert_eq!(answer.header("content-length"), Some("1"));
        assert_eq!(answer.header("etag"), Some("\"v1\""));
        for checksum in ["content-md5", "content-digest", "x-amz-checksum-sha256"] {
            assert!(control.header(checksum).is_some());
            assert_eq!(answer.header(checksum), None);
        }
    }
}

#[test]
fn other_range_headers_work_and_are_masked_too() {
    require!(USER_NAMESPACES, CURL, NODE, OPENSSL);
    let store = Store::new();
    for name in ["Request-Range", "x-ms-range", "x-amz-range"] {
        let header = format!("-H '{name}: bytes=5001-5005'");
        store.get_unrouted("/plain/echo", &header).assert_part(&echo(CANARY), 5001, 5005);
        store.get("/plain/echo", &header).assert_part(&echo(MASKED), 5001, 5005);
        let both = store.get("/plain/echo", &format!("{header} -r 5001-5005"));
        both.assert_part(&echo(MASKED), 5001, 5005);
    }
}

#[test]
fn a_range_that_cannot_be_widened_is_refused() {
    require!(USER_NAMESPACES, CURL, NODE, OPENSSL);
    let store = Store::new();
    for (options, reason) in [
        ("-r 0- -H 'x-ms-range: bytes=5001-5005'", "one plain list"),
        ("-H 'Range: bytes=5001-5005' -H 'Range: bytes=0-'", "one plain list"),
        ("-H 'Range: bytes = 5001-5005'", "one plain list"),
        ("-H 'Range: octets=5001-5005'", "one plain list"),
        ("-X POST -r 5001-5005", "with this method"),
        ("-X PUT -r 5001-5005", "a part that cannot be masked"),
        ("-H 'X-Slice: 5001-5005'", "a part that cannot be masked"),
    ] {
        store.get_unrouted("/plain/echo", options).assert_part(&echo(CANARY), 5001, 5005);
        store.get("/plain/echo", options).assert_refused(reason);
    }
}

#[test]
fn a_server_that_ignores_the_range_or_sends_more_gives_the_right_bytes() {
    require!(USER_NAMESPACES, CURL, NODE, OPENSSL);
    let store = Store::new();
    for version in VERSIONS {
        for range in ["5001-5005", "5001-"] {
            store.get("/ignore/echo", &format!("{version} -r {range}")).assert_whole(&echo(MASKED));
        }
        for path in ["/more/echo", "/status200/echo"] {
            let answer = store.get(path, &format!("{version} -r 5001-5005"));
            answer.assert_part(&echo(MASKED), 5001, 5005);
        }
    }
}

#[test]
fn a_server_that_sends_less_or_does_not_say_what_it_sent_is_refused() {
    require!(USER_NAMESPACES, CURL, NODE, OPENSSL);
    let store = Store::new();
    let reason = "the range that masking needs";
    store.get_unrouted("/less/echo", "-r 5000-5005").assert_part(&echo(CANARY), 5002, 5005);
    store.get("/less/echo", "-r 5000-5005").assert_refused(reason);

    assert_eq!(store.get_unrouted("/unlabelled/echo", "-r 5000-5005").body, "canary");
    // Once widened by `MARGIN`, each of these starts or ends within the secret.
    for range in ["4480-4493", "5513-", "-4487"] {
        store.get("/unlabelled/echo", &format!("-r {range}")).assert_refused(reason);
    }
}

#[test]
fn a_body_that_is_cut_short_fails_and_shows_no_start_of_a_secret() {
    require!(USER_NAMESPACES, CURL, NODE, OPENSSL);
    let store = Store::new();
    for version in VERSIONS {
        let get =
            |host| store.run(&format!("curl -sS {version} https://{host}/cut/echo -r 3000-6000"));
        assert!(get("other.test").ok().ends_with("canary-7f3a9"));
        let ran = get("api.test");
        assert!(ran.stderr.starts_with("curl: (") && ran.status != Some(0), "{ran:?}");
        assert!(!ran.stdout.contains('c'), "{ran:?}");
    }
}

#[test]
fn a_file_stored_compressed_goes_only_whole_to_a_client_that_decompresses() {
    require!(USER_NAMESPACES, CURL, NODE, OPENSSL, PYTHON_BOTO3);
    let store = Store::new();
    let whole = store.get("/gzip/echo", "--compressed");
    whole.assert_whole(&echo(MASKED));
    assert_eq!(whole.header("accept-ranges"), None);

    // The mock's gzip stores its input as it is, so a range of it is readable.
    assert!(store.get_unrouted("/gzip/echo", "-r 5000-5025").body.contains("canary"));
    for options in ["-r 5000-5025", "-r 5000-5025 --compressed", "-r 0-"] {
        store.get("/gzip/echo", options).assert_refused("a range of a compressed response");
    }
    for options in ["", "-H 'Accept-Encoding: gzip;q=0'"] {
        store.get("/gzip/data", options).assert_refused("stored compressed");
    }

    store.download("other.test", "gzip", "data").ok();
    assert_eq!(store.run("gunzip < saved").stdout, data());
    let ran = store.download("api.test", "gzip", "data");
    assert!(ran.status != Some(0) && ran.stderr.contains("[route-denied]"), "{ran:?}");
    assert!(!store.rig.path("saved").exists());
}

#[test]
fn a_range_that_the_client_signed_is_refused_only_if_the_server_checks_the_signature() {
    require!(USER_NAMESPACES, CURL, NODE, OPENSSL, PYTHON_BOTO3);
    let store = Store::new();
    store.add_large_object(9);
    store.download("api.test", "public", "large").ok();
    store.assert_saved("large");

    store.rig.outside("cd ~/tls/objects; mv large signed").run().ok();
    store.download("other.test", "public", "signed").ok();
    store.assert_saved("signed");
    let ran = store.download("api.test", "public", "signed");
    assert!(ran.status != Some(0) && ran.stderr.contains("[route-denied]"), "{ran:?}");
    assert!(!store.rig.path("saved").exists());

    // Claiming a signature is no way round the margin.
    let presigned = store.get("/public/echo?X-Amz-SignedHeaders=host%3Brange", "-r 5001-5005");
    presigned.assert_part(&echo(MASKED), 5001, 5005);
}
