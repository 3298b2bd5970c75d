"""A real JupyterLab on loopback, driven through Chromium."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import ExitStack, contextmanager

import nbformat

NOTEBOOK = "window.jupyterapp.shell.widgets('main').find(w => w.sessionContext)"
QUIET = "gpu", "quic", "background-networking", "component-update", "sync"
USER_SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "notebook-extension/tracker": {"windowingMode": "none"},
}


def find_chromium():
    return next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)


@contextmanager
def launch_lab(directory):
    from playwright.sync_api import sync_playwright

    with ExitStack() as stack:
        server = Server(directory)
        stack.callback(server.stop)
        server.wait_until_up()
        playwright = stack.enter_context(sync_playwright())
        flags = [f"--disable-{feature}" for feature in QUIET]
        browser = playwright.chromium.launch(executable_path=find_chromium(), args=flags)
        stack.callback(browser.close)
        yield Lab(server, browser)


class Server:
    def __init__(self, directory):
        self.root = directory / "root"
        self.log = directory / "server.log"
        self.token = secrets.token_hex()
        self.root.mkdir()
        for name, values in USER_SETTINGS.items():
            path = directory / f"config/lab/user-settings/@jupyterlab/{name}.jupyterlab-settings"
            path.parent.mkdir(parents=True)
            path.write_text(json.dumps(values))
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"
        private = {
            f"JUPYTER_{n.upper()}_DIR": str(directory / n) for n in ("config", "data", "runtime")
        }
        options = {
            "ServerApp.ip": "127.0.0.1",
            "ServerApp.port": port,
            "ServerApp.root_dir": self.root,
            "ServerApp.allow_root": True,
            "LabApp.expose_app_in_browser": True,
            "LabApp.extension_manager": "readonly",
            "LabApp.check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
        }
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [
                    sys.executable,
                    "-m",
                    "jupyterlab",
                    "--no-browser",
                    *(f"--{n}={x}" for n, x in options.items()),
                ],
                env={
                    **os.environ,
                    **private,
                    "JUPYTER_TOKEN": self.token,
                    "IPYTHONDIR": str(directory / "ipython"),
                },
                stdout=log,
                stderr=log,
            )

    def send_request(self, path, method="GET"):
        request = urllib.request.Request(f"{self.url}/api/{path}?token={self.token}", method=method)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            request, timeout=60
        ) as reply:
            return json.loads(reply.read() or "null")

    def wait_until_up(self):
        for _ in range(600):
            try:
                return self.send_request("status")
            except OSError:
                time.sleep(0.2)
        raise TimeoutError(self.log.read_text())

    def stop(self):
        self.process.terminate()
        self.process.wait(60)


class Lab:
    def __init__(self, server, browser):
        self.server, self.browser, self.page, self.errors = server, browser, None, []

    def open(self, notebook, width=1366, height=900):
        """Open a notebook, or a list of cells' sources, with a kernel of its own."""
        if isinstance(notebook, list):
            notebook = nbformat.v4.new_notebook(
                cells=list(map(nbformat.v4.new_code_cell, notebook))
            )
            notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
        self.name, self.size = f"{secrets.token_hex(4)}.ipynb", {"width": width, "height": height}
        self.errors.clear()
        nbformat.write(notebook, self.server.root / self.name)
        self.open_page()

    def open_page(self):
        self.page = page = self.browser.new_page(viewport=self.size)
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("console", lambda entry: entry.type == "error" and self.errors.append(entry.text))
        page.on("dialog", lambda dialog: dialog.accept())
        workspace = self.name.removesuffix(".ipynb")
        page.goto(
            f"{self.server.url}/lab/workspaces/{workspace}/tree/{self.name}?token={self.server.token}"
        )
        page.wait_for_function(
            f"window.jupyterapp && {NOTEBOOK}?.sessionContext.session?.kernel?.status === 'idle'"
        )
        page.wait_for_selector("#jupyterlab-splash", state="detached")
        page.evaluate("window.jupyterapp.shell.collapseLeft()")

    def open_front_end(self, front_end):
        """Show the notebook in "notebooks" (Notebook 7) or in "voila/render"."""
        self.page.goto(f"{self.server.url}/{front_end}/{self.name}?token={self.server.token}")

    def close(self):
        self.page.close()
        for session in self.server.send_request("sessions"):
            self.server.send_request(f"sessions/{session['id']}", "DELETE")

    def run_command(self, name, **arguments):
        self.page.evaluate(
            "([n, a]) => window.jupyterapp.commands.execute(n, a).then(() => {})", [name, arguments]
        )

    def run_cell(self, index, wait=True):
        """Run a cell, and raise if it does."""
        self.page.evaluate(
            f"""index => {{
                const [app, notebook] = [window.jupyterapp, {NOTEBOOK}];
                app.shell.activateById(notebook.id);
                notebook.content.activeCellIndex = index;
                window.cellIsDone = false;
                app.commands.execute("notebook:run-cell").finally(() => (window.cellIsDone = true));
            }}""",
            index,
        )
        if wait:
            errors = [
                output for output in self.wait_for_cell(index) if output["output_type"] == "error"
            ]
            assert not errors, [error["evalue"] for error in errors]

    def wait_for_cell(self, index):
        self.page.wait_for_function("window.cellIsDone", polling=50, timeout=180_000)
        return self.page.evaluate(
            f"n => {NOTEBOOK}.content.widgets[n].model.outputs.toJSON()", index
        )

    def evaluate(self, expression):
        """The value of an expression in the notebook's kernel, through JSON."""
        reply = self.page.evaluate(
            f"""async value => {{
                const request = {{code: "", silent: true, user_expressions: {{value}}}};
                const {{kernel}} = {NOTEBOOK}.sessionContext.session;
                const reply = await kernel.requestExecute(request).done;
                return reply.content.user_expressions.value;
            }}""",
            f"__import__('IPython').display.JSON([{expression}])",
        )
        assert reply["status"] == "ok", reply
        return reply["data"]["application/json"][0]

    def save_notebook(self):
        self.run_command("docmanager:save")
        return nbformat.read(self.server.root / self.name, as_version=4)

    def get_frame_serial(self):
        """The number of the frame that the first dashboard last painted."""
        return int(
            self.page.locator(".rbm-gallery[data-serial]").first.get_attribute("data-serial")
        )

    def wait_for_frames(self, count):
        target = self.get_frame_serial() + count
        self.page.wait_for_function(
            f"document.querySelector('.rbm-gallery').dataset.serial >= {target}"
        )

    def sleep(self, seconds):
        self.page.wait_for_timeout(1000 * seconds)
