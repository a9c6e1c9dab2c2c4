"""Seeded damage to a file's bytes."""

#: What means something to a reader of text, numbers, dates or JSON.
TEXT_TOKENS = (
    *(bytes([byte]) for byte in b"\"\\,;|\t\r\n {}[]():.-+/%$'#eETZW09\x00\x01\x80\xfe\xff"),
    *(b'""', b'\\"', b"\r\n", b"\\u", b"\\ud83d", b"\\udc00", b"\xef\xbb\xbf", b"\xff\xfe", b"\xe2\x80\xaf"),
    *(b"null", b"NaN", b"-inf", b"true", b"e999", b"e-99999999999999", b"9" * 40, b"0" * 70, b"1,234.5"),
    *(b"2024-02-29", b"T23:59:60.5", b"+14:00", b"31/12/99", b"May", b" p.m.", b"0000-01-01", "€".encode()),
)
#: The extremes of sizes and counts, as plain integers and as Thrift's and Parquet's varints.
BINARY_TOKENS = (
    *(bytes([byte]) for byte in b"\x00\x01\x02\x0f\x15\x18\x19\x1c\x7f\x80\xfe\xff"),
    *(b"\x00" * 4, b"\x00" * 8, b"\xff" * 2, b"\xff" * 4, b"\xff" * 8, b"\xff\xff\xff\x7f", b"\0\0\0\x80"),
    *(b"\xfe\xff\xff\xff\x0f", b"\xff\xff\xff\xff\x0f", b"\xfe" + b"\xff" * 8 + b"\x01"),
)


def mutated(rng, data, tokens, keep_size=False):
    """`data` after one edit or several. Most fall anywhere, and some on its first or last bytes."""
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 1, 2, 4, 20])):
        if not data:
            break
        near_an_end = rng.randrange(-8, 8) % len(data)
        at = near_an_end if rng.random() < 0.15 else rng.randrange(len(data))
        new = _new_bytes(rng, data, at, tokens)
        if keep_size or rng.random() < 0.4:
            data[at : at + len(new)] = new[: len(data) - at]
        elif rng.random() < 0.6:
            data[at:at] = new
        else:
            del data[at : at + rng.choice([1, 1, 2, 30, len(data)])]
    return bytes(data)


def _new_bytes(rng, data, at, tokens):
    match rng.choice(["flip", "step", "token", "token", "token", "repeat", "copy", "noise"]):
        case "flip":
            return bytes([data[at] ^ 1 << rng.randrange(8)])
        case "step":
            return bytes([(data[at] + rng.choice([-2, -1, 1, 2])) % 256])
        case "token":
            return rng.choice(tokens)
        case "repeat":
            return rng.choice(tokens) * rng.choice([2, 31, 64, 300])
        case "copy":
            start = rng.randrange(len(data))
            return data[start : start + rng.choice([2, 8, 100])]
        case _:
            return rng.randbytes(rng.choice([1, 4, 40]))
