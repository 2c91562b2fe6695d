"""Builds HTML as a tree, so that no text can become markup."""

from __future__ import annotations

from xml.etree.ElementTree import Element, tostring


def tag(selector: str, *children: Element | str, **attributes: object) -> Element:
    """`selector` is a name with any classes, as in `td.number`. `aria_label` is `aria-label`."""
    name, *classes = selector.split(".")
    element = Element(name, {"class": " ".join(classes)} if classes else {})
    for key, value in attributes.items():
        element.set(key.replace("_", "-"), str(value))
    for child in children:
        if not isinstance(child, str):
            element.append(child)
        elif len(element):
            element[-1].tail = (element[-1].tail or "") + child
        else:
            element.text = (element.text or "") + child
    return element


def document(root: Element) -> str:
    return "<!doctype html>\n" + tostring(root, encoding="unicode", method="html")
