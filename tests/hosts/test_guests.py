import pytest

from hosts.matrix import main


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_the_x86_hosts_do_as_the_readme_says():
    with pytest.raises(SystemExit) as ended:
        main("amd64")
    assert not ended.value.code
