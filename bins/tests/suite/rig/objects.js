// An object store that honours ranges, in HTTP/1.1 and HTTP/2. A path is `/BEHAVIOUR/FILE`, and the
// files are those in `objects/`. Under the name `api.test` it needs the key, except in `/public`.
// In `/public/signed` it refuses a range that does not start at a whole mebibyte, as a server that checks
// boto3's signature would refuse one that has been changed.
// The length of each body that it sends is appended to `served.log`.
const crypto = require("crypto");
const fs = require("fs");
const zlib = require("zlib");

const RANGE_HEADERS = ["x-ms-range", "x-amz-range", "request-range", "range", "x-slice"];
const ETAG = '"v1"';

// The first and last byte that `text` selects. The first is past the last if there are none.
function parseRange(text, total) {
  const [, first, last] = /(\d*)-(\d*)/.exec(text);
  if (first == "") return [Math.max(0, total - last), total - 1];
  return [Number(first), last == "" ? total - 1 : Math.min(Number(last), total - 1)];
}

function answer(request, behaviour, object) {
  const headers = { etag: ETAG, "accept-ranges": "bytes", "content-type": "text/plain" };
  if (behaviour == "grpc") headers["content-type"] = "application/grpc";
  if (behaviour == "gzip") {
    object = zlib.gzipSync(object, { level: 0 });
    headers["content-encoding"] = "gzip";
  }
  const range = RANGE_HEADERS.map((name) => request.headers[name]).find(Boolean);
  const isStale = (request.headers["if-range"] ?? ETAG) != ETAG;
  if (!range || isStale || behaviour == "ignore") return { status: 200, headers, body: object };

  let [first, last] = parseRange(range, object.length);
  if (first > last) {
    return { status: 416, headers: { "content-range": `bytes */${object.length}` }, body: Buffer.alloc(0) };
  }
  if (behaviour == "more") [first, last] = [0, object.length - 1];
  if (behaviour == "less") first = Math.max(first, last - 3);
  const body = object.subarray(first, last + 1);
  if (behaviour == "unlabelled") return { status: 200, headers, body };

  headers["content-range"] = `bytes ${first}-${last}/${object.length}`;
  for (const name of ["content-md5", "content-digest", "x-amz-checksum-sha256"]) {
    headers[name] = crypto.createHash("md5").update(body).digest("base64");
  }
  return { status: behaviour == "status200" ? 200 : 206, headers, body };
}

function serve(request, response) {
  request.stream?.on("error", () => {});
  const [, behaviour, name] = request.url.split("?")[0].split("/");
  const host = request.headers[":authority"] ?? request.headers.host;
  const hasKey = request.headers.authorization == `Bearer ${process.env.KEY}`;
  if (host == "api.test" && behaviour != "public" && !hasKey) return response.writeHead(401).end();
  const start = /\d+/.exec(request.headers.range ?? "0")[0];
  if (name == "signed" && start % (1 << 20) != 0) return response.writeHead(403).end();

  const { status, headers, body } = answer(request, behaviour, fs.readFileSync(`objects/${name}`));
  // Ends properly, but early: within the key, if the object has it.
  if (behaviour == "cut") {
    response.writeHead(status, headers);
    return response.end(body.subarray(0, body.indexOf(process.env.KEY) + process.env.KEY.length - 1));
  }
  response.writeHead(status, { ...headers, "content-length": body.length });
  if (request.method == "HEAD") return response.end();
  fs.appendFileSync("served.log", `${body.length}\n`);
  response.end(body);
}

const options = { key: fs.readFileSync("key.pem"), cert: fs.readFileSync("cert.pem"), allowHTTP1: true };
const server = require("http2").createSecureServer(options, serve);
server.listen(0, "127.0.0.1", () => console.log(server.address().port));
