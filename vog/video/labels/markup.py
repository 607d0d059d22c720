"""XML from strangers."""

from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from vog.errors import UserError


def read_xml(url: str, text: str) -> Element:
    """Each element gets its `line`. A DOCTYPE is refused, so that no entity is ever expanded."""
    parser, builder = expat.ParserCreate(), TreeBuilder()

    def start(tag: str, attributes: dict[str, str]) -> None:
        builder.start(tag, attributes | {"line": str(parser.CurrentLineNumber)})

    def refuse(*_: object) -> None:
        raise UserError(f"{url}, line {parser.CurrentLineNumber}: a DOCTYPE is not read. Remove it.")

    parser.StartElementHandler, parser.EndElementHandler = start, builder.end
    parser.CharacterDataHandler, parser.StartDoctypeDeclHandler = builder.data, refuse
    parser.buffer_text = True
    # Blank lines go after the declaration, where XML allows them and they still count.
    body = text.lstrip()
    try:
        parser.Parse(body.replace(">", ">" + text[: len(text) - len(body)], 1), True)
    except expat.ExpatError as error:
        raise UserError(
            f"{url}, line {error.lineno} is not valid XML: {expat.ErrorString(error.code)}."
        ) from None
    return builder.close()
