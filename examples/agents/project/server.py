"""Answers GET /tea/cake with the total price. It reads its rule anew at every request."""

import runpy
from http.server import BaseHTTPRequestHandler, HTTPServer

import tomli


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        with open("prices.toml", "rb") as file:
            prices = tomli.load(file)
        total = runpy.run_path("rule.py")["total"]([prices[n] for n in self.path.split("/")[1:]])
        self.send_response(200)
        self.end_headers()
        self.wfile.write(str(total).encode())


server = HTTPServer(("127.0.0.1", 8000), Handler)
print("listening", flush=True)
server.serve_forever()
