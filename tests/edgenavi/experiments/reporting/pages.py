"""Reads a page back with the standard library's HTML parser, which shares no code with its writer."""

from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder

from edgenavi.experiments.reporting.report import write_page


class _Reader(HTMLParser):
    def __init__(self):
        super().__init__()
        self.tree = TreeBuilder()

    def handle_starttag(self, name, attributes):
        self.tree.start(name, dict(attributes))
        if name == "meta":
            self.tree.end(name)

    def handle_endtag(self, name):
        self.tree.end(name)

    def handle_data(self, data):
        self.tree.data(data)


def parse(file):
    reader = _Reader()
    reader.feed(file.read_text("utf-8").strip())
    return reader.tree.close()


def page_of(source, data=None):
    write_page(source, source / "report.html", data)
    return parse(source / "report.html")


def part(page, name):
    return page.find(f".//section[@id='{name}']")


def text(element):
    return "".join(element.itertext())


def rows(element):
    return [[text(cell) for cell in row] for row in element.iter("tr")]


def hints(element):
    return [title.text for title in element.iter("title")]


def points(polyline):
    return [tuple(map(float, pair.split(","))) for pair in polyline.get("points").split()]
