"""Pages that need no other file, and that replace only an earlier page of their kind."""

import base64
import io
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from vog import files
from vog.errors import UserError
from vog.report.drawing import role_colour


class Page:
    """`kind` names the template, and the command that makes the page."""

    def __init__(self, kind: str, url: str) -> None:
        self.kind, self.url = kind, url
        self.signature = f'<!doctype html>\n<meta name="generator" content="vog {kind}">\n'.encode()
        if files.exists(url) and not files.read(url).startswith(self.signature):
            raise UserError(f"{url} exists and is not a {kind} page. Give another --out.")

    def write(self, **content: Any) -> None:
        """Pictures are drawn and written one at a time, if `content` gives them by an iterator."""
        loader = PackageLoader("vog.report", "templates")
        templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
        templates.filters |= {"colour": role_colour, "data": data_url, "picture": picture_url}
        with files.create(self.url) as file:
            file.write(self.signature)
            for part in templates.get_template(f"{self.kind}.html").generate(content):
                file.write(part.encode(errors="replace"))  # a file's name may not be valid text


def data_url(data: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def picture_url(picture: Image.Image) -> str:
    jpeg = io.BytesIO()
    picture.save(jpeg, "JPEG", quality=85, subsampling=0)
    return data_url(jpeg.getvalue(), "image/jpeg")
