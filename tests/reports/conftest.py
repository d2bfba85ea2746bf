import pytest


@pytest.fixture(scope="session")
def markup():
    """A name that would run, link, or vanish if a page or a chart took it for anything but text."""
    return "<b>河</b> & <a href='#x'>5%{y}</a></script><script>window.ran=1</script> $x$ &amp; \"q\""
