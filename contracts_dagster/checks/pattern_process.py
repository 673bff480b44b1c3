"""The process that matches a pattern on the slow path. It is run as a script, and imports nothing of ours."""

import faulthandler
import json
import sys

BATCH = 1000


def main() -> None:
    request = json.load(sys.stdin)
    sys.path[:] = request["path"]
    import regress

    try:
        regex = regress.Regex(request["pattern"], "u")
    except regress.RegressError:
        regex = regress.Regex(request["pattern"])
    values = request["values"]
    for start in range(0, len(values), BATCH):
        # A match holds the interpreter's lock, which this watchdog does not need in order to end the process.
        faulthandler.dump_traceback_later(request["seconds"], exit=True)
        sys.stdout.write("".join("0" if regex.find(value) is None else "1" for value in values[start : start + BATCH]))
    faulthandler.cancel_dump_traceback_later()


if __name__ == "__main__":
    main()
