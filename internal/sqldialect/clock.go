package sqldialect

// NowMillis is an expression for the database's time in milliseconds since 1970.
// Expiry is measured by it, so that the clocks of its clients do not matter.
func (d Dialect) NowMillis() string {
	switch d {
	case Postgres:
		return "CAST(date_part('epoch', statement_timestamp()) * 1000 AS BIGINT)"
	case MySQL:
		return "(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(3)) DIV 1000)"
	}
	return "CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER)"
}
