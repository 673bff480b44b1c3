"""The benchmark contract in datacontract-cli: python with_datacontract.py FOLDER. Prints the counts that fail."""

import json
import sys
from pathlib import Path

from datacontract.data_contract import DataContract

server = {"server": "bench", "type": "local", "format": "parquet", "path": f"{sys.argv[1]}/{{model}}.parquet"}
contract = f"{Path(__file__).with_name('orders.odcs.yaml').read_text()}servers: [{json.dumps(server)}]\n"
failed = [
    check for check in DataContract(data_contract_str=contract).test().checks if check.result in ("failed", "error")
]
print(sorted(check.diagnostics["value"] for check in failed))
