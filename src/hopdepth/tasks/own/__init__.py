"""Reading users' story files: JSONL, CSV, TSV and Parquet, in our layout or in CLUTRR's."""
