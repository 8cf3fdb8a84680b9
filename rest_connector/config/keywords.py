"""The fields as keywords for editors. Written by scripts/generate.py."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict


class Fields(TypedDict, total=False):
    base_url: str | None
    resource_path: str | None
    method: str | None
    post_for: str | None
    query_params: str | Mapping[str, Any] | Sequence[Any] | None
    headers: str | Mapping[str, Any] | Sequence[Any] | None
    body: str | Mapping[str, Any] | Sequence[Any] | None
    auth: str | Callable[..., Any] | None
    username: str | None
    secret: str | None
    secret_env: str | None
    secret_file: str | os.PathLike[str] | None
    header_name: str | None
    api_key_prefix: str | None
    api_key_param: str | None
    aws_service: str | None
    aws_region: str | None
    login_body: str | Mapping[str, Any] | Sequence[Any] | None
    login_format: str | None
    token_path: str | None
    csrf_header: str | None
    token_url: str | None
    client_id: str | None
    scope: str | Sequence[str] | None
    oauth_grant: str | None
    authorize_url: str | None
    redirect_uri: str | None
    device_url: str | None
    password: str | None
    refresh_token: str | None
    refresh_token_file: str | os.PathLike[str] | None
    client_auth: str | None
    token_params: str | Mapping[str, Any] | Sequence[Any] | None
    timeout: float | str | None
    connect_timeout: float | str | None
    verify_tls: bool | str | None
    ca_bundle: str | os.PathLike[str] | None
    client_cert: str | os.PathLike[str] | None
    client_key: str | os.PathLike[str] | None
    proxy: str | None
    follow_redirects: bool | str | None
    success_codes: int | str | Sequence[int | str] | None
    max_response_bytes: int | str | None
    max_retries: int | str | None
    retry_delay: float | str | None
    retry_backoff: str | None
    retry_codes: int | str | Sequence[int | str] | None
    retry_when: str | Sequence[str] | None
    renew_when: str | Sequence[str] | None
    max_retry_wait: float | str | None
    idempotent: bool | str | None
    concurrency: int | str | None
    rate_limit: str | None
    rate_limit_key: str | None
    hedge_after: float | str | None
    breaker_failures: int | str | None
    breaker_pause: float | str | None
    response_format: str | None
    response_encoding: str | None
    records_path: str | None
    records_orient: str | None
    xml_ancestors: bool | str | None
    csv_delimiter: str | None
    csv_header: bool | str | None
    csv_skip_rows: int | str | None
    csv_skip_footer: int | str | None
    decimal: str | None
    null_values: str | Sequence[str] | None
    infer_types: bool | str | None
    pagination: str | None
    next_link_path: str | None
    page_param: str | None
    size_param: str | None
    page_size: int | str | None
    first_page: int | str | None
    cursor_path: str | None
    cursor_param: str | None
    page_in: str | None
    has_more_path: str | None
    total_path: str | None
    check_total: bool | str | None
    max_pages: int | str | None
    job_status_path: str | None
    job_result_path: str | None
    job_state_path: str | None
    job_done: str | Sequence[str] | None
    job_failed: str | Sequence[str] | None
    request_format: str | None
    send_mode: str | None
    batch_size: int | str | None
    batch_key: str | None
    row_key: str | None
    xml_record: str | None
    xml_root: str | None
    nest_columns: bool | str | None
    omit_nulls: bool | str | None
    idempotency_header: str | None
    results_path: str | None
    result_error_path: str | None
    result_key: str | None
    split_rejected: bool | str | None
