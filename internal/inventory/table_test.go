package inventory

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestEachColumnShowsItsFact(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var i Instance
		i.ID, i.Account, i.Region, i.System = "i-1", "123456789012", "us-east-1", "Red Hat Enterprise Linux 9"
		i.Launched, i.Tags = time.Now().Add(-30*time.Hour), map[string]string{"ENV": "a", "env": "b"}
		columns := append(Columns[Instance]("ID", "NAME", "ACCOUNT", "ZONE", "AGE", "SYSTEM"),
			TagColumn[Instance]("env"), TagColumn[Instance]("Env"))
		want := "ID   NAME  ACCOUNT       ZONE       AGE  SYSTEM  env  Env\n" +
			"i-1  -     123456789012  us-east-1  30h  RHEL 9  b    a\n"
		if got := Table([]Instance{i}, columns); got != want {
			t.Errorf("got\n%s", got)
		}
	})
}

func TestTheMenuCanFindTheWholeOfALongName(t *testing.T) {
	var i Instance
	i.Name = strings.Repeat("x", 40) + "end"
	_, choices := Menu([]Instance{i}, nil)
	if got := choices[0]; got.Row != strings.Repeat("x", 31)+"…" || !strings.Contains(got.Details, i.Name) {
		t.Errorf("got %+v", got)
	}
}
