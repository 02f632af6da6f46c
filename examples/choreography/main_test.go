package main

func Example() {
	main()
	// Output:
	// order 1: confirmed
	// order 2: cancelled, out of stock
	// order 3: cancelled, payment declined
	// left: 3 teapots, 4000 yen
}
