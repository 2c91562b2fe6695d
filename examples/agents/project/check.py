from urllib.request import ProxyHandler, build_opener

for order, total in (("tea", b"3"), ("tea/cake", b"8"), ("tea/tea/cake", b"11")):
    assert build_opener(ProxyHandler({})).open(f"http://127.0.0.1:8000/{order}").read() == total
