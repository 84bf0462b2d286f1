import pytest

pytest.register_assert_rewrite("formats.contents", "formats.server")
