import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer


def test_a_mirror_is_reached_with_a_timeout_of_decades(tmp_path):
    asked = []

    class EmptyMirror(BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            self.send_error(404)

    code = """
from huggingface_hub import hf_hub_download
from mer.nn.hub import fetch
fetch("a/b", lambda: hf_hub_download("a/b", "weights"))
"""
    with HTTPServer(("127.0.0.1", 0), EmptyMirror) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        settings = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path),
            "HF_HUB_ETAG_TIMEOUT": "1500000000",
            "HF_HUB_OFFLINE": "0",
            "NO_PROXY": "127.0.0.1",
        }
        command = [sys.executable, "-c", "import mer" + code]
        done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
        server.shutdown()
    assert asked and "could not be fetched" in done.stderr
