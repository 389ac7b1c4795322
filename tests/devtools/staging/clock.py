"""The demo's time. It is fixed, since the binary shifts every timestamp so that the newest is now."""

from datetime import UTC, datetime, timedelta

NOW = datetime(2026, 3, 12, 14, 30, tzinfo=UTC)


def ago(days: float = 0, hours: float = 0, minutes: float = 0, seconds: float = 0) -> datetime:
    return NOW - timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds)


def after(moment: datetime, seconds: float) -> datetime:
    return moment + timedelta(seconds=seconds)


def timestamp(moment: datetime) -> str:
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")
