package web

import (
	"fmt"
	"slices"
	"time"
)

// A chart counts connections by when they started.
type chart struct {
	Bars []bar
	Most int
	Unit string
}

type bar struct {
	Label string
	Count int
	// Height is out of 100, and Top is the rest of that.
	Top, Height float64
	// Link leads to the bar's days. It is empty for an hour.
	Link string
}

const maxBars = 62

// chartOf counts a connection that began earlier in the first bar.
func chartOf(q question, starts []int64) chart {
	c, layout := chart{Unit: "hour"}, "2 Jan, 15:04"
	next := func(at time.Time) time.Time { return at.Add(time.Hour) }
	days := int(q.Until.Sub(q.Since).Round(24*time.Hour) / (24 * time.Hour))
	if days > 2 {
		step := (days + maxBars - 1) / maxBars
		next, layout = func(at time.Time) time.Time { return at.AddDate(0, 0, step) }, "2 Jan 2006"
		if c.Unit = "day"; step > 1 {
			c.Unit = fmt.Sprint(step, " days")
		}
	}
	var edges []int64
	for at := q.Since; at.Before(q.Until); at = next(at) {
		b := bar{Label: at.Format(layout)}
		if days > 2 {
			b.Link = q.Link("", "from", at.Format(time.DateOnly), "to", next(at).AddDate(0, 0, -1).Format(time.DateOnly))
		}
		edges, c.Bars = append(edges, at.Unix()), append(c.Bars, b)
	}
	if len(edges) == 0 {
		return c
	}
	for _, start := range starts {
		after, _ := slices.BinarySearch(edges, start+1)
		b := &c.Bars[max(0, after-1)]
		b.Count++
		c.Most = max(c.Most, b.Count)
	}
	for i := range c.Bars {
		if b := &c.Bars[i]; b.Count > 0 {
			b.Height = max(2, 100*float64(b.Count)/float64(c.Most))
			b.Top = 100 - b.Height
		}
	}
	return c
}

// Last returns the last bar.
func (c chart) Last() bar { return c.Bars[len(c.Bars)-1] }
