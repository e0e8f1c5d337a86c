"""Finding the AWS credentials with which a forwarded request is signed again. It may block."""

from __future__ import annotations

import functools
import gc
import os
import sys
from typing import Any
from weakref import WeakValueDictionary

from bitexact._models.sigv4 import Keys

_by_access_key: WeakValueDictionary[str, Any] = WeakValueDictionary()


class NoKeys(Exception):
    """botocore has a source of credentials, and that source failed."""


def keys_of_the_client(access_key: str) -> Keys | None:
    """Return the credentials of the botocore client in this process that signed with this key.

    A client may have been given keys, a profile or a role, and must keep that identity.
    """
    credentials = _by_access_key.get(access_key) or _find_in_process(access_key)
    if credentials is None:
        return None
    _by_access_key[access_key] = credentials
    return _frozen(credentials)


def keys_of_this_process() -> Keys | None:
    """Return what botocore's default chain finds or, without botocore, the environment's keys."""
    named = [os.environ.get(f"AWS_{name}") for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY")]
    if named[0] and named[1]:  # They come first in that chain too.
        return Keys(named[0], named[1], os.environ.get("AWS_SESSION_TOKEN") or None)
    try:
        credentials = _session(os.environ.get("AWS_PROFILE")).get_credentials()
    except ImportError:
        return None
    except Exception as error:  # Its text may quote what a credential process printed.
        raise NoKeys(f"cannot load AWS credentials ({type(error).__name__})") from None
    return None if credentials is None else _frozen(credentials)


@functools.lru_cache(maxsize=1)
def _session(profile: str | None) -> Any:
    """A session keeps its credentials, and renews those that expire."""
    from botocore.session import Session

    return Session(profile=profile)


def _find_in_process(access_key: str) -> Any:
    module = sys.modules.get("botocore.credentials")
    if module is None:
        return None
    kinds = [module.Credentials]
    for kind in kinds:
        kinds += kind.__subclasses__()
    # botocore lists its clients nowhere, but every instance refers to its class.
    for found in gc.get_referrers(*kinds):
        # Reading `access_key` itself would make other clients' credentials renew themselves.
        if type(found) in kinds and access_key in (
            vars(found).get("access_key"),
            vars(found).get("_access_key"),
        ):
            return found
    return None


def _frozen(credentials: Any) -> Keys:
    try:
        frozen = credentials.get_frozen_credentials()
    except Exception as error:
        raise NoKeys(f"cannot renew AWS credentials ({type(error).__name__})") from None
    return Keys(frozen.access_key, frozen.secret_key, frozen.token)
