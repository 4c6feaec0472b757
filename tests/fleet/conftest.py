from tests.fleet.rig import fleet

__all__ = ["fleet"]
