"""Serves the repositories in the home over git's smart HTTP, and prints its port."""

import http.server
import os
import subprocess
import urllib.parse


class Handler(http.server.BaseHTTPRequestHandler):
    def serve(self):
        _, _, path, query, _ = urllib.parse.urlsplit(self.path)
        environment = dict(
            os.environ,
            GIT_PROJECT_ROOT=os.environ["HOME"],
            GIT_HTTP_EXPORT_ALL="1",
            REMOTE_USER="user",
            REQUEST_METHOD=self.command,
            PATH_INFO=path,
            QUERY_STRING=query,
            CONTENT_TYPE=self.headers.get("Content-Type", ""),
            HTTP_CONTENT_ENCODING=self.headers.get("Content-Encoding", ""),
            GIT_PROTOCOL=self.headers.get("Git-Protocol", ""),
        )
        request = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        git = subprocess.run(["git", "http-backend"], input=request, env=environment, capture_output=True)
        self.wfile.write(b"HTTP/1.0 200 OK\r\n" + git.stdout)

    do_GET = do_POST = serve


server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
