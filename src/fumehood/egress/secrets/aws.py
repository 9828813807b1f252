"""`aws:ID[#KEY]`, from AWS Secrets Manager, with the credentials and region that boto3 finds."""

import json
import os
from typing import Any

from fumehood.egress.secrets.source import PATIENCE_SECONDS, Reading, Source, Unreadable, field


class SecretsManager(Source):
    variables = (
        "AWS_ACCESS_KEY_ID",
        "AWS_SECRET_ACCESS_KEY",
        "AWS_SESSION_TOKEN",
        "AWS_SECURITY_TOKEN",
        "AWS_CONTAINER_AUTHORIZATION_TOKEN",
    )

    @property
    def files(self) -> tuple[str, ...]:
        saved = os.path.expanduser(os.environ.get("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials"))
        return (os.path.abspath(saved),) if os.path.isfile(saved) else ()

    def read(self) -> Reading:
        name, _, key = self.where.partition("#")
        reply = _fetch(name)
        data = reply["SecretString"].encode() if "SecretString" in reply else reply["SecretBinary"]
        if not key:
            return Reading(data)
        try:
            return Reading(field(json.loads(data), key, f"AWS's {name}"))
        except ValueError:
            raise Unreadable(f"AWS's {name} is not JSON, so it has no field {key!r}") from None


def _fetch(name: str) -> Any:
    try:
        from boto3 import Session  # type: ignore[import-untyped]
        from botocore import config, exceptions  # type: ignore[import-untyped]
    except ImportError:
        raise Unreadable("an aws: source needs boto3; run pip install 'fumehood[aws]'") from None
    region = name.split(":")[3] if name.startswith("arn:") else os.environ.get("AWS_REGION")
    patience = PATIENCE_SECONDS / 4
    settings = config.Config(connect_timeout=patience, read_timeout=patience, retries={"max_attempts": 1})
    try:
        client = Session().client("secretsmanager", region_name=region or None, config=settings)
        try:
            return client.get_secret_value(SecretId=name)
        finally:
            client.close()
    except exceptions.ClientError as error:
        raise Unreadable(f"AWS answered {error.response['Error'].get('Code')} for {name}") from None
    except exceptions.NoRegionError:
        raise Unreadable(f"no region is known for {name}; set AWS_REGION or give the secret's ARN") from None
    except exceptions.BotoCoreError as error:  # Its text may quote a credential helper's output.
        raise Unreadable(f"cannot ask AWS for {name}: {type(error).__name__}") from None
