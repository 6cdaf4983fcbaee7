"""The console's requests, made in this process as one tab of the page makes them."""

import io
from pathlib import Path

from edgenavi.console.app import create_app
from edgenavi.console.editing import Editor
from edgenavi.console.planning import Planning
from edgenavi.console.training import Training
from sim_bridges.data.folder import DataFolder

TOKEN = "a-token-of-our-own-making"
QUICKLY = ["options.own_instructions=100", "federation.rounds=1"]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def app_for(folder, scan=None, token=TOKEN, bundle=None, assignments=(), jobs=None):
    editor = Editor(DataFolder(folder, may_be_new=True), scan)
    planning = Planning(editor, bundle or folder / "bundle", assignments=assignments)
    return create_app(editor, planning, Training(), token, jobs)


class Tab:
    def __init__(self, app):
        self.app, self.client = app, app.test_client()
        self.client.environ_base["HTTP_AUTHORIZATION"] = f"Bearer {TOKEN}"
        self.client.environ_base["HTTP_EDGENAVI_TAB"] = str(id(self))
        self.reload()

    def reload(self):
        self.site = self.client.get("/api/site").json
        return self.site

    def post(self, path, status=200, **options):
        response = self.client.post(f"/api/{path}", headers={"If-Match": self.site["version"]}, **options)
        assert response.status_code == status, response.text
        self.site = response.json.get("site", self.site)
        return response.json.get("outcome", response.json)

    def edit(self, kind, status=200, **fields):
        return self.post("edit", status, json={"edit": kind, "label": kind, **fields})

    def teach(self, instruction, route, stops=None, status=200, **fields):
        fields |= {"instruction": instruction, "route": list(route), "stops": list(stops or route[-1:])}
        return self.edit("teach", status, heading=0.5, **fields)

    def listed(self, number):
        return self.site["demonstrations"][number]["key"]

    def upload(self, *files, status=200, **fields):
        """Each file is a path, or a name and its bytes."""
        pairs = [(file.name, file.read_bytes()) if isinstance(file, Path) else file for file in files]
        files = [(io.BytesIO(content), name) for name, content in pairs]
        return self.post("import", status, data={"files": files, **fields})
