package breaks

import "github.com/tejime/tejime/internal/test/mutation"

// report takes rules out of the snapshot commands.
func report() []mutation.Break {
	// These tests would also fail if the broken program did not build.
	inProgram := func(name, file, old, broken, test, want string) mutation.Break {
		b := tested("report/"+name, "ui/report/"+file, old, broken, "ui/report", test)
		b.Want = want
		return b
	}
	return []mutation.Break{
		inProgram("invalid-snapshot-is-dumped", "hold.go", "return timestamp, err\n}", "return timestamp, nil\n}", "TestADumpHasOnlyWhatItsValidSnapshotShowed", "the total is"),
		inProgram("failed-dump-stays", "dump.go", "defer out.discardUnlessKept()", "", "TestAFailedDumpSaysWhyAndLeavesNothing", "it left"),
		tested("report/comment-hides-a-write", "ui/report/statement.go", " || mayHideCode(skipped)", "", "ui/report", "TestOnlyWhatEveryDatabaseReadsAsAQueryPasses"),
		tested("report/text-becomes-a-formula", "ui/report/rows/csv.go", "if mayBeFormula(text) {", "if false {", "ui/report/rows", "TestNoTextBecomesAFormula"),
	}
}
