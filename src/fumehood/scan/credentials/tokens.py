"""Tokens that say who issued them. Each holds the run of sixteen characters that `hints` relies on."""

import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import NamedTuple

from fumehood.scan.credentials.judging import is_filler, is_random
from fumehood.scan.finding import Finding, Severity


class Format(NamedTuple):
    """One of `prefixes`, then `body`. There, @ is a letter or digit, ~ that or - or _, and # a hex digit."""

    kind: str
    prefixes: str
    body: str
    severity: Severity = "high"
    is_vague: bool = False
    """Ordinary names have this shape too, so the body has to look random."""

    @property
    def pattern(self) -> str:
        return self.body.replace("@", "[A-Za-z0-9]").replace("~", "[A-Za-z0-9_-]").replace("#", "[0-9a-f]")


FORMATS = (
    Format("age_key", "AGE-SECRET-KEY-1", "[A-Z0-9]{58}", "critical"),
    Format("airtable_token", "pat", r"@{14}\.#{64}"),
    Format("alibaba_access_key", "LTAI", "@{12,20}", is_vague=True),
    Format("anthropic_key", "sk-ant-", "~{20,250}"),
    Format("atlassian_token", "ATATT3 ATCTT3", "~{100,400}(?:=[0-9A-F]{8})?"),
    Format("aws_access_key", "AKIA ASIA ABIA ACCA", "[A-Z0-9]{16}"),
    Format("aws_bedrock_key", "ABSKQmVkcm9ja0FQSUtleS bedrock-api-key-", "[A-Za-z0-9+/]{40,4000}={0,2}"),
    Format("azure_storage_key", "AccountKey= SharedAccessKey=", "[A-Za-z0-9+/]{40,88}={0,2}", "critical"),
    Format("brevo_key", "xkeysib- xsmtpsib-", "#{64}-@{16}"),
    Format("buildkite_token", "bkua_", "#{40}"),
    Format("circleci_token", "CCIPAT_ CCIPRJ_", "@{20,24}_#{40}"),
    Format("crates_token", "cio", "@{32}", is_vague=True),
    Format("databricks_token", "dapi", "#{32}(?:-[0-9])?"),
    Format("digitalocean_token", "dop_v1_ doo_v1_ dor_v1_", "#{64}"),
    Format(
        "discord_webhook", "discord.com/api/webhooks/ discordapp.com/api/webhooks/", "[0-9]{17,20}/~{60,80}"
    ),
    Format("docker_token", "dckr_pat_ dckr_oat_", "~{27,40}"),
    Format("doppler_token", "dp.pt. dp.st. dp.sa. dp.ct.", r"(?:[a-z0-9_-]{2,35}\.)?@{40,44}"),
    Format("figma_token", "figd_", "~{40,60}"),
    Format("fly_token", "fo1_", "~{43}"),
    Format("github_token", "ghp_ gho_ ghu_ ghs_ ghr_", "@{30,251}"),
    Format("github_token", "github_pat_", "@{22}_@{50,100}"),
    Format(
        "gitlab_token",
        "glpat- gldt- glrt- glptt- glcbt- glft- gloas- glsoat- glimt- glagent- GR1348941",
        r"~{20,300}(?:\.[0-9a-z]{2}\.[0-9a-z]{9}|\.[0-9a-z]{9})?",
    ),
    Format("google_api_key", "AIza", "~{35}"),
    Format("google_oauth_secret", "GOCSPX-", "~{28}"),
    Format("google_oauth_token", "ya29.", r"(?:[a-z]\.)?~{30,2000}"),
    Format("google_oauth_token", "1//0", "~{40,200}"),
    Format("grafana_token", "glsa_", "@{32}_#{8}"),
    Format("grafana_token", "glc_eyJ", "@{16}[A-Za-z0-9+/]{16,400}={0,2}"),
    Format("groq_key", "gsk_", "@{48,56}"),
    Format("heroku_key", "HRKU-", "~{36,64}"),
    Format("huggingface_token", "hf_ api_org_", "@{34}"),
    Format("jwt", "eyJ", r"~{13,4000}\.ey~{2,16000}\.~{0,2000}"),
    Format("jwt", "eyJ", r"~{13,4000}\.~{0,2000}\.~{16,32}\.~{8,16000}\.~{16,64}"),
    Format("langsmith_key", "lsv2_pt_ lsv2_sk_", "#{32}_#{10}"),
    Format("linear_key", "lin_api_", "@{40}"),
    Format("mailgun_key", "key-", "#{32}"),
    Format("netlify_token", "nfp_", "@{36}"),
    Format("new_relic_key", "NRAK-", "[A-Z0-9]{27}"),
    Format("notion_token", "ntn_ secret_", "@{43,46}", is_vague=True),
    Format("npm_token", "npm_", "@{36}"),
    Format("nuget_key", "oy2", "[a-z0-9]{43}"),
    Format("nvidia_key", "nvapi-", "~{60,70}"),
    Format("onepassword_token", "ops_eyJ", "@{16}[A-Za-z0-9+/_-]{100,2000}={0,2}"),
    Format("openai_key", "sk-proj- sk-svcacct- sk-admin- sk-None-", "~{20,250}"),
    Format("openai_key", "sk-", "@{20,100}", is_vague=True),
    Format("openrouter_key", "sk-or-v1-", "#{64}"),
    Format("perplexity_key", "pplx-", "@{48}"),
    Format("pinecone_key", "pcsk_", "@{5,8}_@{50,80}"),
    Format("planetscale_token", "pscale_tkn_ pscale_pw_ pscale_oauth_", "~{32,64}"),
    Format("postman_key", "PMAK-", "#{24}-#{34}"),
    Format("pulumi_token", "pul-", "#{40}"),
    Format("pypi_token", "pypi-AgE", "~{50,1000}"),
    Format("replicate_token", "r8_", "@{37}"),
    Format("rubygems_key", "rubygems_", "#{48}"),
    Format("sendgrid_key", "SG.", r"~{20,24}\.~{39,50}"),
    Format("sentry_token", "sntryu_", "#{64}"),
    Format("sentry_token", "sntrys_eyJ", "[A-Za-z0-9]{16}[A-Za-z0-9+/=]{20,400}_[A-Za-z0-9+/]{43}"),
    Format("shopify_token", "shpat_ shpca_ shppa_ shpss_", "#{32}"),
    Format("slack_token", "xoxb- xoxp- xoxa- xoxr- xoxs- xoxc- xoxe- xapp-", "[0-9][A-Za-z0-9-]{15,250}"),
    Format("slack_webhook", "hooks.slack.com/", "(?:services|workflows|triggers)(?:/@{8,20}){2,3}/@{20,40}"),
    Format("sonar_token", "squ_ sqp_ sqa_", "#{40}"),
    Format("square_token", "sq0atp- sq0csp-", "~{22,43}"),
    Format("stripe_key", "sk_live_ rk_live_", "@{16,247}", "critical"),
    Format("stripe_key", "sk_test_ rk_test_", "@{16,247}", "medium"),
    Format("stripe_webhook_secret", "whsec_", "@{16}[A-Za-z0-9+/]{8,64}={0,2}"),
    Format("supabase_key", "sbp_", "#{40}"),
    Format("supabase_key", "sb_secret_", "~{30,40}", is_vague=True),
    Format("tailscale_key", "tskey-", "[a-z]{3,8}-@{8,20}-@{20,64}"),
    Format("tavily_key", "tvly-", "(?:dev-|prod-)?@{32}"),
    Format("tencent_secret_id", "AKID", "@{32}"),
    Format("twilio_key", "SK", "#{32}"),
    Format("vault_token", "hvs. hvb. hvr.", "~{24,1000}"),
    Format("xai_key", "xai-", "@{80}"),
)

# A token begins a word. So does what follows an escape, or a terminal's colour code.
_AFTER_CODE = (
    r"(?<=\\[nrtbf])|(?<=%[0-9A-F]{2})|(?<=\\u[0-9a-fA-F]{4})|(?<=\[[mK])|(?<=[\[;]\dm)|(?<=[\[;]\d\dm)"
)
_START = re.compile(rf"(?<![A-Za-z0-9])|{_AFTER_CODE}")
_LONG_RUN = re.compile(r"[A-Za-z0-9_-]{256,}")


def looks() -> Iterator[tuple[str, Callable[[str, int], Finding | int | None]]]:
    for form in FORMATS:
        for prefix in form.prefixes.split():
            yield prefix, partial(_look, form, len(prefix))
    yield ":AA", partial(_around, "telegram_token", r"(?<![0-9])[0-9]{8,10}:AA[\w-]{32,33}(?![\w-])", 10)
    yield (
        "Q~",
        partial(_around, "azure_client_secret", r"(?<![\w~.])[\w~.]{3}[78]Q~[\w-]{16}[\w~.-]{15,18}", 4),
    )
    yield ".atlasv1.", partial(_around, "terraform_token", r"[A-Za-z0-9]{14}\.atlasv1\.[\w-]{60,90}", 14)
    for region in ("-us1", "-us2", "-us3", "-us4", "-us5", "-us6", "-us7", "-us8", "-us9"):
        yield region, partial(_around, "mailchimp_key", r"\b[0-9a-f]{32}-us[0-9]{1,2}\b", 32)


@cache
def _compiled(form: Format) -> re.Pattern[str]:
    return re.compile(f"{form.pattern}(?![A-Za-z0-9])")


def _look(form: Format, prefix: int, text: str, at: int) -> Finding | int | None:
    if not _START.match(text, at):
        return None
    if not (body := _compiled(form).match(text, at + prefix)):
        run = _LONG_RUN.match(text, at)
        return run and run.end() - 128  # Or each repeat of the prefix in it would read it again.
    if is_filler(body[0]) or (form.is_vague and not is_random(body[0])):
        return body.end()
    start = body.start() if text[body.start() - 1] == "=" else at
    return Finding(form.kind, start, body.end(), 0, form.severity, 0.95, "a provider's format")


def _around(kind: str, pattern: str, before: int, text: str, at: int) -> Finding | None:
    """For a format whose mark is in its middle."""
    match = re.compile(pattern, re.ASCII).search(text, max(0, at - before), at + 128)
    if not match or match.start() > at or is_filler(match[0]):
        return None
    return Finding(kind, *match.span(), 0, "high", 0.9, "a provider's format")
