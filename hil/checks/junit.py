"""Results as JUnit XML, which CI services display."""

import re
from collections.abc import Sequence
from xml.etree import ElementTree

from inkloop.base.replacing import FileKind
from inkloop.base.seal import MARKER
from inkloop.hil.checks.checks import Result

JUNIT = FileKind(
    "a JUnit report",
    rb'<\?xml.*?>\s*(<!--.*?-->\s*)?<testsuites>\s*<testsuite name="inkloop hil ',
    released=lambda content: b"<!--" not in content and content.rstrip().endswith(b"</testsuites>"),
)
_NOT_XML = re.compile("[^\t\n\r -\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def junit_xml(suite: str, results: Sequence[Result], error: str | None = None) -> str:
    """`error` is what kept the checks from running to their end."""
    root = ElementTree.Element("testsuites")
    cases = ElementTree.SubElement(
        root,
        "testsuite",
        name=suite,
        tests=str(len(results) + (error is not None)),
        failures=str(sum(result.failure is not None for result in results)),
        errors=str(int(error is not None)),
        time=f"{sum(result.seconds for result in results):.3f}",
    )
    for result in results:
        case = ElementTree.SubElement(
            cases, "testcase", classname=suite, name=result.name, time=f"{result.seconds:.3f}"
        )
        if result.failure is not None:
            message = result.failure.partition("\n")[0]
            ElementTree.SubElement(case, "failure", message=message).text = result.failure
    if error is not None:
        case = ElementTree.SubElement(cases, "testcase", classname=suite, name="board")
        ElementTree.SubElement(case, "error", message=error)
    ElementTree.indent(root)
    text = _NOT_XML.sub("\ufffd", ElementTree.tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n<!-- {MARKER} -->\n{text}\n'
