"""Audits all 49 substrates: prints the docs' table, and stores what training warns from."""

import json

import substrates_rl as srl
from benchmarks import measure
from substrates_rl.adapters.unsafe_sizes import KNOWN_FILE
from substrates_rl.audits.text import summary


def main() -> None:
    results = srl.audit("all", progress=True)
    known = {result["substrate"]: summary(result) for result in results}
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(known[name])}" for name in known)
    KNOWN_FILE.write_text(f"{{\n{lines}\n}}\n")
    rows = []
    for result in results:
        name, tiles = result["substrate"], result["distinct_tiles"]
        worst = [known[name].get(f"1 {rescale}") for rescale in ("engine", "area")]
        cells = [
            f"{hidden[1]}{f' (+{hidden[0] - 1})' * (hidden[0] > 1)}" if hidden else ""
            for hidden in worst
        ]
        size, rescale = result["recommendation"].values()
        choice = f"{size} {rescale}" if size < 8 else "8"
        rows.append(
            [name, f"{tiles['full']} / {tiles['area']} / {tiles['engine']}", *cells, choice]
        )
    header = ["Substrate", "Tiles: 8 / area / engine", "Engine hides", "Area hides", "Use"]
    measure.print_table(header, rows)


if __name__ == "__main__":
    main()
