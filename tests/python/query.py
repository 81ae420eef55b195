"""Has DuckDB run the query on standard input, and prints each row."""

import sys

import duckdb

if __name__ == "__main__":
    for row in duckdb.execute(sys.stdin.read()).fetchall():
        print(*row)
