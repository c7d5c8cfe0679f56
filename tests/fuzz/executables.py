"""Splits the Poplar executables that the tests save into small ones, which are quick to compile.

Each has one step of the original's programs, and only those entries of the journal that it needs.
compat/poplar/src/serialize.cpp and journal.hpp describe the format.
"""

import io

NUMBER, TEXT, MADE, ARRAY, CODELETS, END = range(6)
# The fuzz target fills in the size and the checksum.
TITLE = b"Plait's Poplar executable, format 1 0 0\n"
# No step refers to these calls, but the model needs them.
MAPPINGS = {b"set_tile", b"map_linearly", b"initialize"}


def decode(content):
    """Pairs of a tag and its number or text."""
    stream = io.BytesIO(content)
    while tag := stream.read(1):
        digits = [*stream.read(1)]
        while digits[-1] >= 128:
            digits += stream.read(1)
        number = sum(digit % 128 << 7 * place for place, digit in enumerate(digits))
        yield tag[0], stream.read(number) if tag[0] == TEXT else number


def varint(number):
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number >> 7)


def encode(values):
    return b"".join(
        bytes([tag]) + (varint(len(value)) + value if tag == TEXT else varint(value)) for tag, value in values
    )


def take_through(values, last):
    taken = [next(values)]
    while taken[-1][0] != last:
        taken.append(next(values))
    return taken


def split(content):
    values = decode(content.partition(b"\n")[2])
    arrays = iter([take_through(values, TEXT) for _ in range(next(values)[1])])
    if next(values)[1] > 0:
        return  # Codelets are native code, which the fuzzer must not change.
    journal = list(decode(next(values)[1]))
    rest = iter(journal)
    entries = [take_through(rest, END) for _ in range(journal.count((END, 0)))]
    owned = [[next(arrays) for tag, _ in entry if tag == ARRAY] for entry in entries]
    needs = []
    for entry in entries:
        needs.append(set().union(*({number} | needs[number] for tag, number in entry if tag == MADE)))

    graph, *steps = (number for tag, number in values if tag == MADE)
    for step in steps:
        needed = {graph, step} | needs[step]
        needed |= {i for i, entry in enumerate(entries) if entry[0][1] in MAPPINGS and needs[i] <= needed}
        places = {old: new for new, old in enumerate(sorted(needed))}
        kept = [(tag, places[value] if tag == MADE else value) for i in places for tag, value in entries[i]]
        kept_arrays = [array for i in places for array in owned[i]]
        request = [(MADE, places[graph]), (NUMBER, 1), (NUMBER, 1), (MADE, places[step]), (NUMBER, 0)]
        parts = [[(NUMBER, len(kept_arrays))], *kept_arrays, [(NUMBER, 0), (TEXT, encode(kept))], request]
        yield TITLE + b"".join(map(encode, parts))


def split_all(folder):
    for file in list(folder.glob("*.executable")):
        for number, content in enumerate(split(file.read_bytes())):
            file.with_suffix(f".{number}.poplar").write_bytes(content)
