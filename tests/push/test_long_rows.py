import tracemalloc


def test_long_lazy_rows_are_pushed_once_without_being_held(serve, tmp_path):
    seen = []

    def rows():
        return ({"id": n, "text": f"{n:04}" * 12_500} for n in range(1200))

    def keep_only_ids(call):
        seen.extend(row["id"] for row in call.json if row["text"] == f"{row['id']:04}" * 12_500)
        server.calls.clear()
        return {}

    server = serve(keep_only_ids)
    connection = server.connection(method="POST", send_mode="batch", batch_size=7)
    how = {"key": "id", "state": f"sqlite:///{tmp_path}/state.db", "name": "long"}
    connection.push(rows(), **how)
    tracemalloc.start()
    try:
        connection.push(rows(), **how)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert seen == list(range(1200))
    assert peak < 50_000_000
