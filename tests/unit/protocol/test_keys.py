import pytest

from pupilserve import Client
from pupilserve.errors import InvalidInputError
from pupilserve.protocol.keys import parse_api_keys


def test_keys_are_split_at_commas_and_newlines_without_comments():
    assert parse_api_keys("# note, retired\r\na\r\n  #b\nc , d,\n") == ["a", "c", "d"]


@pytest.mark.parametrize("text", ["correct horse battery staple", "a,horse # Ann's", "horse\tb"])
def test_key_with_whitespace_is_rejected_and_not_quoted(text):
    with pytest.raises(InvalidInputError, match="whitespace") as exception_info:
        Client(api_key=text)
    assert "horse" not in str(exception_info.value)
