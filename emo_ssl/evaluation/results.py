"""A finished run on disk: results.json and predictions.csv."""

from pathlib import Path
from typing import Any

import pandas as pd

from emo_ssl.csv_files import write_csv
from emo_ssl.storage import write_json

FORMAT_VERSION = 1
RESULTS, PREDICTIONS = "results.json", "predictions.csv"


def save_results(folder: Path, results: dict[str, Any], predictions: pd.DataFrame) -> dict[str, Any]:
    results = {"format_version": FORMAT_VERSION} | results
    write_csv(predictions, folder / PREDICTIONS)
    write_json(folder / RESULTS, results)  # last: it marks the run as finished
    return results
