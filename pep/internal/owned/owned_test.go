package owned

import (
	"slices"
	"testing"
)

func TestAFloodPushesOutOnlyItsShare(t *testing.T) {
	var removed []int
	table := New[int](8, func(value int) { removed = append(removed, value) })
	for key := range 8 {
		table.Put("quiet", key, key)
	}
	table.Get("quiet", 0)
	table.Get("loud", 1)
	for key := 100; key < 105; key++ {
		table.Put("loud", key, key)
	}
	table.Put("quiet", 104, -1)
	if _, owner, _ := table.Get("", 104); owner != "quiet" || !slices.Equal(removed, []int{1, 2, 100, 101, 102, 104}) {
		t.Errorf("removed %v, and the last key is %s's", removed, owner)
	}
	if table.Purge(); len(table.byOwner) > 0 {
		t.Errorf("owners are left: %v", table.byOwner)
	}
}
