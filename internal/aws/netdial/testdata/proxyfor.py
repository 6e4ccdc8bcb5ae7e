"""Prints, for each environment in a JSON list, the proxy that the AWS CLI would use for a URL. It sends nothing."""

import json
import os
import sys

import awscli  # noqa: F401 - It makes its own botocore importable.
from botocore.httpsession import ProxyConfiguration
from botocore.utils import get_environ_proxies

url = sys.argv[1]
for settings in json.load(sys.stdin):
    os.environ.clear()
    os.environ.update(setting.split("=", 1) for setting in settings)
    print(ProxyConfiguration(get_environ_proxies(url)).proxy_url_for(url) or "")
