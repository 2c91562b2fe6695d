"""Tells whether a step left what the plain commands left."""

import hashlib
import os
import re

PRINTED = "(the printed results)"


def outputs_of(root, patterns, printed_pattern, printed):
    """{name: a value to compare}. Printed results are sorted, since tasks run side by side."""
    outputs = {}
    for pattern in patterns:
        for path in root.glob(pattern):
            if path.is_file():
                digest = hashlib.sha256(path.read_bytes()).hexdigest()
                outputs[str(path.relative_to(root))] = digest, os.access(path, os.X_OK)
    if printed_pattern:
        outputs[PRINTED] = sorted(re.findall(printed_pattern, printed))
    return outputs


def differences(expected, found):
    """The names that are missing, extra or different."""
    return sorted(n for n in expected.keys() | found.keys() if expected.get(n) != found.get(n))
