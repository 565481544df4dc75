"""Raw MIME, written byte by byte so that it can be wrong."""


def part(content_type, body, *headers):
    body = body.encode() if isinstance(body, str) else body
    return "\n".join([f"Content-Type: {content_type}", *headers, "", ""]).encode() + body


def multipart(subtype, *parts):
    boundary = b"%b-%d" % (subtype.encode(), sum(map(len, parts)))
    body = b"".join(b"--%b\n%b\n" % (boundary, child) for child in parts) + b"--%b--\n" % boundary
    return part(f'multipart/{subtype}; boundary="{boundary.decode()}"', body)


def plain(text):
    return part("text/plain; charset=utf-8", text)


def html(text):
    return part("text/html; charset=utf-8", text)


BASE64 = "Content-Transfer-Encoding: base64"
