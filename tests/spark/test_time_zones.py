"""Timestamps are written in any session zone that Spark takes."""

from tests.spark.support import Inbox

LOCAL = {
    "GMT+8": "20:00:00+08:00",
    "+08:00": "20:00:00+08:00",
    "UTC+8": "20:00:00+08:00",
    "UT-03:30": "08:30:00-03:30",
    "PST": "04:00:00-08:00",
    "Z": "12:00:00+00:00",
}


def test_a_session_zone_in_javas_spelling(spark, serve):
    server = serve(inbox := Inbox())
    query = """SELECT t, array(named_struct('t', t)) a, map('k', t) m
        FROM (SELECT timestamp'2030-01-05 12:00:00Z' t)"""
    try:
        for zone, time in LOCAL.items():
            spark.conf.set("spark.sql.session.timeZone", zone)
            writer = spark.sql(query).write.format("rest").mode("append")
            writer.options(base_url=server.url, method="POST").save()
            text = f"2030-01-05T{time}"
            assert inbox.rows.pop() == {"t": text, "a": [{"t": text}], "m": {"k": text}}
    finally:
        spark.conf.set("spark.sql.session.timeZone", "UTC")
