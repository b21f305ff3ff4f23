/** Joins the rounds of {@code mslite federated server}: see {@link org.mslite.federated.Client}. */
package org.mslite.federated;
