"""The DAG, its one runner, reading input and writing Parquet. It knows nothing of any method."""
