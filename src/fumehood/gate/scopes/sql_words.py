"""The words that may stand before a bracket in any SQL scope.

That sqlglot knows a function does not make it harmless: it knows `read_csv`. These compute a value from their
arguments, and touch no table, file, setting, lock or sequence.
"""

_SYNTAX = """all and any array as between by case check conflict cube default distinct else escape except
    exists filter from group having ilike in index intersect is join key lateral like limit materialized not
    offset on or over recursive returning rollup row select set sets some then union unique using values when
    where"""
_TYPES = "binary bit char character datetime dec decimal float int numeric timestamptz varchar varying"
_AGGREGATES = """array_agg avg bit_and bit_or bool_and bool_or corr count count_if covar_pop covar_samp every
    group_concat max median min mode percentile_cont percentile_disc stddev stddev_pop stddev_samp string_agg
    sum total var_pop var_samp variance"""
_WINDOWS = "cume_dist dense_rank first_value lag last_value lead nth_value ntile percent_rank rank row_number"
_CHOICES = "cast coalesce convert greatest grouping if ifnull iif isnull least nullif try_cast typeof"
_NUMBERS = """abs acos asin atan atan2 ceil ceiling cos degrees exp floor ln log log10 log2 mod pi pow power
    radians rand random round sign sin sqrt tan trunc truncate"""
_TEXT = """ascii btrim char_length character_length chr concat concat_ws contains format glob hex initcap
    instr left length locate lower lpad ltrim md5 octet_length position printf regexp regexp_extract
    regexp_like regexp_match regexp_matches regexp_replace regexp_substr replace reverse right rpad rtrim
    split_part starts_with string_to_array strpos substr substring substring_index translate trim unicode
    upper"""
_TIMES = """age curdate current_date current_time current_timestamp date date_add date_diff date_format
    date_part date_sub date_trunc datediff day dayname dayofweek extract from_unixtime hour interval julianday
    last_day make_date minute month monthname now quarter second str_to_date strftime strptime time timestamp
    timestampdiff to_char to_date to_number to_timestamp unix_timestamp unixepoch week weekday year"""
_COLLECTIONS = """array_length array_position array_to_string cardinality generate_series json json_agg
    json_array json_array_elements json_array_length json_arrayagg json_build_array json_build_object
    json_contains json_each json_extract json_group_array json_group_object json_length json_object json_set
    json_tree json_type json_unquote json_valid jsonb_agg jsonb_array_elements jsonb_array_elements_text
    jsonb_array_length jsonb_build_object jsonb_each jsonb_set jsonb_typeof row_to_json to_json to_jsonb
    unnest"""

HARMLESS = frozenset(
    word
    for words in (_SYNTAX, _TYPES, _AGGREGATES, _WINDOWS, _CHOICES, _NUMBERS, _TEXT, _TIMES, _COLLECTIONS)
    for word in words.split()
)
