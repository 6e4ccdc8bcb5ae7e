package main

import (
	"os"
	"strings"
	"testing"
)

func readPicture(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile("../../docs/pictures/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func TestThePicturesAreDrawnFromTheirRecordings(t *testing.T) {
	for kind, name := range map[string]string{"terminal": "demo", "chart": "figures"} {
		svg, err := drawers[kind](readPicture(t, name+".txt"))
		if err != nil || svg != readPicture(t, name+".svg") {
			t.Errorf("%s.svg is stale, so run `make pictures`: %v", name, err)
		}
	}
}

func TestAChartShowsEachFigureOrFails(t *testing.T) {
	const output = `login, each side's default           0.500 against     2.000 s      ratio   0.25   target: 0.6 or less
repeat, on a kept connection           0.100 against     1.000 s      ratio   0.10   target: 0.15 or less
ansible: against aws_ssm              20.000 against    60.000 s      ratio   0.33   target: a third or less
upload of 100 MB                      13.600 against     0.830 MB/s   ratio  16.39   target: 15 or more
bond: upload of 100 MB                 1.000 against     1.000 MB/s   ratio   1.00   target: 1 or more
bond: cat of 100 MB                    7.000 against     0.800 MB/s   ratio   8.75   target: 8 or more
idle memory                           20.100 against    83.000 MB     ratio   0.24   target: ours 22 MB at most
`
	svg, err := drawChart(output)
	for _, want := range []string{">0.50 s<", `width="110"`, ">14 MB/s<", ">0.83 MB/s<", ">7.0 MB/s<", ">83 MB<"} {
		if err != nil || !strings.Contains(svg, want) {
			t.Errorf("the chart lacks %s: %v", want, err)
		}
	}
	if _, err := drawChart(strings.Replace(output, "idle memory", "other", 1)); err == nil {
		t.Error("a chart was drawn with a row missing")
	}
}
