-- name: checkpoint
SELECT save_checkpoint(
    %s, %s::bigint, %s::bigint[], %s::bigint[], %s::text[], %s::integer[], %b, %s,
    %s::bigint, %b, %s::bigint[], %b, %s, %s::bigint, %b::bytea, %s, %s
)

-- name: writes
SELECT save_writes(
    %s, %s::bigint, %s::bigint[], %s::bigint[], %s::text[], %s::integer[], %b, %s,
    %s::bigint, %b, %s::bigint[], %s::text[], %s::integer[], %b
)
