"""Random mutations of bytes and of JSON, for fuzz.py."""

import json

EDGE_CASE_VALUES = [
    *(0, 1, -1, 2, 1e-300, 1e-9, 0.5, 1e4, -1e4, 1e6, -1e6, 1e9, 1e15, -1e15, 1e308, 2**63 - 1),
    *(float("nan"), None, True, "", "closed", [], {}),
]


def mutate_bytes(content, rng):
    """Overwrites, inserts or deletes bytes, mostly in the header and trailer, which store sizes."""
    data = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 4, 16])):
        offsets = [rng.randrange(64), rng.randrange(300), -rng.randrange(200)]
        offset = rng.choice([*offsets, rng.randrange(len(data) + 1)])
        patch = rng.choice([b"\xff" * 4, bytes(4), b"\x7f\xff", rng.randbytes(1), rng.randbytes(8)])
        replaced_length = rng.choice([len(patch)] * 6 + [0, 40, len(data)])
        data[offset : offset + replaced_length] = patch
    return bytes(data)


def mutate_json(content, rng):
    """The result is still JSON, so it passes the parser, and often the validation too."""
    document = json.loads(content)
    for container, key in rng.choices(list(_iter_entries(document)), k=rng.choice([1, 1, 2, 4])):
        value = container[key]
        if isinstance(value, list) and rng.random() < 0.7:
            container[key] = rng.choice(
                [value[:1], value[1:], value[::-1], value * 2, value[:1] * len(value)]
            )
        elif isinstance(value, float) and rng.random() < 0.4:
            container[key] = value * rng.choice([-1, 1e-6, 0.1, 10, 1e3])
        else:
            container[key] = rng.choice(EDGE_CASE_VALUES)
    return json.dumps(document).encode()


def _iter_entries(container):
    """Each (list or dictionary, key), recursively. A long list gives only three of its indices."""
    if isinstance(container, dict):
        keys = container
    else:
        keys = range(len(container)) if len(container) < 8 else (0, 1, -1)
    for key in keys:
        yield container, key
        if isinstance(container[key], dict | list):
            yield from _iter_entries(container[key])
