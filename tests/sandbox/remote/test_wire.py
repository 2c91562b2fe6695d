"""The formats between the caller and the agent, and what the agent's code may use."""

import ast
import random
import sys
import zlib
from pathlib import Path

import pytest

from snapcache.sandbox.providers.remote.agent import lines, wire


def in_pieces(data, chance):
    while data:
        size = chance.choice((1, 7, 5000, 100_000))
        yield data[:size]
        data = data[size:]


def test_lines_survive_repeated_and_broken_writes_and_other_output():
    chance, encoder, decoder = random.Random(1), lines.Encoder(), lines.Decoder()
    messages = [chance.randbytes(chance.choice((1, 100, 120_000))) for _ in range(30)]
    text = b""
    for message in messages:
        whole = encoder.encode(message)
        text += whole[: chance.randrange(len(whole))] + whole * chance.randint(1, 2) + b"warning\n"
    assert text.isascii()
    assert b"".join(map(decoder.decode, in_pieces(text, chance))) == b"".join(messages)
    assert decoder.noise.endswith(b"warning\n")


def test_a_lost_line_is_an_error():
    encoder = lines.Encoder()
    encoder.encode(b"lost")
    with pytest.raises(ValueError, match="lost"):
        lines.Decoder().decode(encoder.encode(b"next"))


def test_frames_come_out_as_they_went_in():
    sent = [(n, [wire.text(bytes(range(256))) * n], bytes(1000 * n)) for n in range(8)]
    stream, splitter = b"".join(wire.frame(*message) for message in sent), wire.Splitter()
    frames = [
        pair for piece in in_pieces(stream, random.Random(2)) for pair in splitter.feed(piece)
    ]
    assert [(channel, *wire.unframe(whole)) for channel, whole in frames] == sent


def test_a_frame_that_is_too_large_is_refused_by_its_header():
    with pytest.raises(ValueError, match="too large"):
        list(wire.Splitter().feed(b"\xff" * 12))


def test_an_object_expands_in_bounded_pieces_and_shows_damage():
    packed = b"".join(wire.compressed([bytes(5 << 20)]))
    sizes = [len(piece) for piece in wire.expanded([packed])]
    assert sum(sizes) == 5 << 20 and max(sizes) <= wire.PIECE_SIZE
    for damaged in (packed[:-1], packed[:-6] + bytes(6), packed * 2, b""):
        with pytest.raises(zlib.error):
            list(wire.expanded([damaged]))


def test_the_agent_has_the_syntax_of_python_3_7_and_imports_only_its_library():
    for path in Path(wire.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(), feature_version=(3, 7))):
            if isinstance(node, ast.Import):
                assert {alias.name for alias in node.names} <= sys.stdlib_module_names
            elif isinstance(node, ast.ImportFrom) and not node.level:
                assert node.module.partition(".")[0] in sys.stdlib_module_names
