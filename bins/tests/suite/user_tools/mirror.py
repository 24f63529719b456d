"""A private mirror of every kind of registry, with one small package each. It wants the token KEY."""

import base64, hashlib, http.server, io, json, os, ssl, tarfile, urllib.parse, zipfile

KEY = os.environ["KEY"]


def tar(files, mode="w:gz"):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode=mode) as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return out.getvalue()


def zipped(files):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return out.getvalue()


NPM = {"name": "@corp/lib", "version": "1.0.0", "scripts": {"postinstall": "touch ran"}}
TARBALL = tar({"package/package.json": json.dumps(NPM), "package/index.js": "console.log('installed')"})
WHEEL = zipped({
    "corp_lib.py": "print('installed')",
    "corp_lib-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: corp-lib\nVersion: 1.0\n",
    "corp_lib-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    "corp_lib-1.0.dist-info/RECORD": "",
})
CRATE = tar({
    "corp-lib-1.0.0/Cargo.toml": "[package]\nname = 'corp-lib'\nversion = '1.0.0'",
    "corp-lib-1.0.0/src/lib.rs": "",
})
CONDA = {"name": "corp-lib", "version": "1.0", "build": "0", "build_number": 0, "depends": [], "noarch": "generic"}
CONDA_FILE = tar({"info/index.json": json.dumps(CONDA), "info/files": "note\n", "note": "installed"}, "w:bz2")
POM = """<project><modelVersion>4.0.0</modelVersion><groupId>corp</groupId>
<artifactId>{}</artifactId><version>1</version><packaging>{}</packaging></project>"""


def files(site):
    sha512 = base64.b64encode(hashlib.sha512(TARBALL).digest()).decode()
    dist = {"tarball": f"{site}/npm/@corp/lib/-/lib-1.0.0.tgz", "integrity": f"sha512-{sha512}"}
    crate = {"name": "corp-lib", "vers": "1.0.0", "deps": [], "features": {}, "cksum": hashlib.sha256(CRATE).hexdigest()}
    conda = {**CONDA, "size": len(CONDA_FILE), "md5": hashlib.md5(CONDA_FILE).hexdigest()}
    return {
        "/npm/@corp/lib": {
            "name": "@corp/lib", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {**NPM, "dist": dist}},
            "time": {"1.0.0": "2020-01-01T00:00:00.000Z"},
        },
        "/npm/@corp/lib/-/lib-1.0.0.tgz": TARBALL,
        "/pypi/simple/corp-lib/": '<a href="/files/corp_lib-1.0-py3-none-any.whl">corp_lib-1.0-py3-none-any.whl</a>',
        "/files/corp_lib-1.0-py3-none-any.whl": WHEEL,
        "/go/corp.test/lib/@v/list": "v1.0.0\n",
        "/go/corp.test/lib/@v/v1.0.0.info": {"Version": "v1.0.0"},
        "/go/corp.test/lib/@v/v1.0.0.mod": "module corp.test/lib\n",
        "/go/corp.test/lib/@v/v1.0.0.zip": zipped({"corp.test/lib@v1.0.0/go.mod": "module corp.test/lib\n"}),
        "/cargo/index/config.json": {"dl": f"{site}/cargo/crates", "auth-required": True},
        "/cargo/index/co/rp/corp-lib": crate,
        "/cargo/crates/corp-lib/1.0.0/download": CRATE,
        "/maven/corp/parent/1/parent-1.pom": POM.format("parent", "pom"),
        "/maven/corp/lib/1/lib-1.pom": POM.format("lib", "jar"),
        "/maven/corp/lib/1/lib-1.jar": zipped({"note": "installed"}),
        "/conda/noarch/repodata.json": {"packages": {"corp-lib-1.0-0.tar.bz2": conda}},
        "/conda/noarch/corp-lib-1.0-0.tar.bz2": CONDA_FILE,
    }


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        offered = self.headers.get("Authorization", "")
        if offered.startswith("Basic "):
            offered = base64.b64decode(offered[6:]).decode().split(":")[-1]
        body = files("https://" + self.headers["Host"]).get(urllib.parse.unquote(self.path))
        if offered.removeprefix("Bearer ") != KEY:
            self.answer(401, "the token is missing", {"WWW-Authenticate": 'Basic realm="corp"'})
        elif body is None:
            self.answer(404, "")
        else:
            self.answer(200, body)

    def answer(self, status, body, headers={}):
        kind = {dict: "application/json", str: "text/html", bytes: "application/octet-stream"}[type(body)]
        body = json.dumps(body) if isinstance(body, dict) else body
        body = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        for name, value in {"Content-Type": kind, "Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_HEAD = do_PUT = do_POST = do_GET

    def log_message(self, *_):
        pass


server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("cert.pem", "key.pem")
server.socket = context.wrap_socket(server.socket, server_side=True)
print(server.server_port, flush=True)
server.serve_forever()
