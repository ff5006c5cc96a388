"""Reads the HTML and the Markdown of reports into trees."""

import shutil
import subprocess
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest


class Page(HTMLParser):
    """Markup as an ElementTree, in `root`."""

    def __init__(self, markup):
        super().__init__()
        self.builder = ElementTree.TreeBuilder()
        self.feed(f"<root>{markup}</root>")
        self.root = self.builder.close()

    def handle_starttag(self, tag, attributes):
        self.builder.start(tag, dict(attributes))
        if tag in ("meta", "img"):
            self.builder.end(tag)

    def handle_endtag(self, tag):
        self.builder.end(tag)

    def handle_data(self, data):
        self.builder.data(data)


def text_of(element):
    return "".join(element.itertext())


def having(element, name):
    return [child for child in element.iter() if name in child.get("class", "").split()]


def tags_of(element):
    return {child.tag for child in element.iter()}


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed; scripts/test installs it")


def markdown_tree(text):
    command = [program("cmark-gfm"), "--unsafe", "-e", "table", "-e", "autolink", "-e", "strikethrough"]
    return Page(subprocess.run(command, input=text, capture_output=True, encoding="utf-8", check=True).stdout).root
