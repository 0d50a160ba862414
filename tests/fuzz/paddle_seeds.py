"""Cuts Paddle's programs into ones of a few ops, which are quick to run and to mutate."""

import json
from collections import Counter

from fuzz.by_hand import json_op, json_program
from fuzz.wire import rewritten, values
from measuring.serving.paddle_files import message

MOST_OF_A_TYPE = 8
LARGEST_SIZE = 16
NOTES = (b"op_", b"use_", b"mkldnn", b"with_quant", b"struct_name", b"stop_gradient", b"place")


def neighbourhoods(ops, seen):
    """Lists of positions: an op, with some that make its inputs. Each is (type, reads, writes)."""
    makers = {name: index for index, (_, _, writes) in enumerate(ops) for name in writes}
    for index, (kind, _, _) in enumerate(ops):
        seen[kind] += 1
        if seen[kind] > MOST_OF_A_TYPE:
            continue
        chosen, room = [index], (seen[kind] + 1) % 2 * 3
        for reader in chosen:
            for maker in sorted({makers.get(name, index) for name in ops[reader][1]} - {*chosen}):
                is_setting = not ops[maker][1] or ops[maker][0] == "0.combine"
                if maker < reader and (is_setting or (room := room - 1) >= 0):
                    chosen.append(maker)
        yield sorted(chosen)


def smaller(size):
    return 4 if LARGEST_SIZE < size < 2**63 else size


def is_no_note(attribute):
    return not values(attribute, 1)[0].startswith(NOTES)


def cut_desc(program, seen):
    def slots(op, side):
        return [name for slot in values(op, side) for name in values(slot, 2)]

    def port(kind, side, slot, name, column):
        col = message((1, "col"), (2, 0), (3, column))
        return 4, message((side, message((1, slot), (2, name))), (3, kind), (4, col))

    program = rewritten(program, [1, 4, 4], lambda each: each if is_no_note(each) else None)
    program = rewritten(program, [1, 3, 2, 3, 1, 2], smaller)
    root, *inner = values(program, 1)
    if inner:
        yield program
    variables = {values(each, 1)[0]: each for each in values(root, 3)}
    ops = [op for op in values(root, 4) if values(op, 3)[0] not in (b"feed", b"fetch")]
    flow = [(values(op, 3)[0], slots(op, 1), slots(op, 2)) for op in ops]
    for chosen in neighbourhoods(flow, seen):
        reads, writes = ({name for i in chosen for name in flow[i][side]} for side in (1, 2))
        known = sorted((reads | writes) & variables.keys())
        feeds = [name for name in known if name not in writes and values(variables[name], 3) != [1]]
        outputs = {values(slot, 1)[0]: values(slot, 2) for slot in values(ops[chosen[-1]], 2)}
        fetches = outputs.get(b"Out") or outputs.get(b"Y") or flow[chosen[-1]][2]
        block = message(
            (1, 0),
            *((3, variables[name]) for name in known),
            *(port("feed", 2, "Out", name, i) for i, name in enumerate(feeds)),
            *((4, ops[i]) for i in chosen),
            *(port("fetch", 1, "X", name, i) for i, name in enumerate(fetches)),
        )
        yield message((1, block))


def cut_json(program, seen):
    def tidy(item):
        if item.get("#") == "0.t_dtensor":
            item["D"][1] = [smaller(size) for size in item["D"][1]]
        if "I" in item:
            item["A"] = [each for each in item["A"] if not each["N"].encode().startswith(NOTES)]
            item.pop("OA", None)
        return item

    def results(op):
        return [op["O"]] if op["#"] == "p" else op["O"]

    ops = json.loads(program, object_hook=tidy)["program"]["regions"][0]["blocks"][0]["ops"]
    if any("regions" in op for op in ops):
        yield json_program(ops)
    declared = {each["%"]: each for op in ops for each in results(op)}
    ops = [op for op in ops if op["#"] not in ("1.data", "1.fetch")]
    flow = [
        (op["#"], *([each["%"] for each in some] for some in (op.get("I", []), results(op))))
        for op in ops
    ]
    for chosen in neighbourhoods(flow, seen):
        reads, writes = ({name for i in chosen for name in flow[i][side]} for side in (1, 2))
        feeds = sorted((reads - writes - {0}) & declared.keys())
        yield json_program(
            [
                *(json_op("1.data", [], [declared[each]], name=f"x{each}") for each in feeds),
                *(ops[i] for i in chosen),
                json_op("1.fetch", flow[chosen[-1]][2][:1], name="y", col=0),
            ]
        )


def cut_all(files):
    """Yields (target, bytes)."""
    seen = Counter()
    for file in files:
        target, cut = (
            ("paddle_json", cut_json) if file.suffix == ".json" else ("paddle_desc", cut_desc)
        )
        for piece in cut(file.read_bytes(), seen):
            yield target, piece
