"""Opening a page in headless Chromium, and measuring what it drew."""

import os
import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

DESKTOP, PHONE = 1280, 375

# A label on a slanted axis has a loose box, so each text is measured as its own rotated rectangle.
LAYOUT_FAULTS = """() => {
  const faults = [];
  if (document.documentElement.scrollWidth > innerWidth) faults.push("the page scrolls sideways");
  const corners = (text) => {
    const b = text.getBBox(), top = b.y + 0.2 * b.height, bottom = b.y + 0.85 * b.height;
    return [[b.x, top], [b.x + b.width, top], [b.x + b.width, bottom], [b.x, bottom]]
      .map(([x, y]) => new DOMPoint(x, y).matrixTransform(text.getScreenCTM()));
  };
  const apart = (a, b) => [0, 1].some((k) => {
    const reach = (c) => c.map((p) => p.x * (a[k + 1].x - a[k].x) + p.y * (a[k + 1].y - a[k].y));
    return Math.max(...reach(a)) <= Math.min(...reach(b))
      || Math.max(...reach(b)) <= Math.min(...reach(a));
  });
  for (const svg of document.querySelectorAll(".panels svg")) {
    const frame = svg.getBoundingClientRect(), texts = [...svg.querySelectorAll("text")];
    const boxes = texts.map(corners), words = texts.map((text) => text.textContent);
    if (words.filter((word) => /\\S \\(.+\\)$/.test(word)).length < 2)
      faults.push(`an axis has no unit among ${words}`);
    boxes.forEach((a, i) => {
      if (a.some((p) => p.x < frame.left || p.x > frame.right || p.y < frame.top
          || p.y > frame.bottom)) faults.push(`${words[i]} is cut off`);
      boxes.slice(0, i).forEach((b, j) => {
        if (!apart(a, b) && !apart(b, a)) faults.push(`${words[i]} overlaps ${words[j]}`);
      });
    });
  }
  return faults;
}"""

# Opens every fold. Pictures are left to LAYOUT_FAULTS.
HIDDEN_FIGURES = """() => {
  const faults = new Set(), range = document.createRange();
  for (const fold of document.querySelectorAll("details")) fold.open = true;
  for (const box of document.querySelectorAll("body *:not(svg, svg *)")) {
    const over = box.scrollWidth > box.clientWidth + 1 && box.clientWidth
      || box.scrollHeight > box.clientHeight + 1 && getComputedStyle(box).overflowY != "visible";
    if (over) faults.add(`${box.localName} overflows: ${box.textContent.trim().slice(0, 30)}`);
  }
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  for (let node; (node = walker.nextNode()); ) {
    if (node.parentElement.closest("svg, script")) continue;
    for (const found of node.data.matchAll(/(?<!\\S)-?\\d[\\d.,]*(e[-+]?\\d+)?/g)) {
      range.setStart(node, found.index);
      range.setEnd(node, found.index + found[0].length);
      const parts = [...range.getClientRects()];
      if (parts.some((part) => part.top != parts[0].top)) faults.add(`${found[0]} is split`);
      if (parts.some((part) => part.left < 0 || part.right > innerWidth))
        faults.add(`${found[0]} is off the screen`);
    }
  }
  return [...faults];
}"""


@contextmanager
def chromium():
    """The system's own. It cannot use its sandbox as root."""
    program = shutil.which("chromium")
    assert program, "install chromium: make debian"
    with sync_playwright() as driver:
        sandbox = not (hasattr(os, "geteuid") and os.geteuid() == 0)
        browser = driver.chromium.launch(
            executable_path=program,
            chromium_sandbox=sandbox,
            args=["--disable-gpu", "--disable-quic"],
        )
        yield browser
        browser.close()


@contextmanager
def opened(browser, path, width=DESKTOP):
    """The page, and a list that gathers its messages, errors, dialogs and requests."""
    page = browser.new_page(viewport={"width": width, "height": 900}, offline=True)
    address, events = path.absolute().as_uri(), []
    for kind in ("console", "pageerror", "dialog"):
        page.on(kind, lambda event, kind=kind: events.append(f"{kind}: {event}"))
    page.on("request", lambda r: r.url == address or events.append(f"request: {r.url}"))
    page.goto(address)
    yield page, events
    page.close()
