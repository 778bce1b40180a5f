"""Every threshold of the measurement, with its unit and its reason.

A cell is the subset of digital image correlation, and ZNCC its zero-normalised cross-correlation.
"""

# Blank places
FLAT_DETAIL = 0.005  # Of full scale. Weaker detail is noise, unless it is also clear of the sensor's.
CLEAR_DETAIL = 5.0  # Detail over pixel noise, as variances, at which weak detail counts, as in dim light.
MIN_CONTRAST = 0.015  # Of the level. Weak detail with less is a smooth shading.
FAINT_STEP = 0.03  # Of full scale. Few steps from pixel to pixel are larger in a sensor's own pattern.
MIN_SPREAD = 1.45  # Detail over pixel noise, as variances: 1 for noise, and 2 for speckle one pixel wide.
DARK_LEVEL = 0.1  # Of full scale. A blank place below this is called dark.
BRIGHT_LEVEL = 0.95  # Of full scale. A blank place above this is called saturated.
MOSAIC_SHARE = 0.1  # Of the variance between neighbouring pixels. Speckle alone repeats almost none.
PARTLY_BLANK = 1 / 3  # Of a lost cell. If so much is blank, that is why it was lost.

# The part
WEAK_CONTRAST = 0.3  # Of the usual contrast. Blurred fixtures and the walls of holes have less.
BLACK_LEVEL = 0.05  # Of full scale. It is added to the level, so that noise in black has little contrast.
BROAD_PX = 100  # A weaker pattern that is this wide is a second texture.
MAX_STRONG_SHARE = 0.25  # Of such a width. A weak pattern among more strong pattern is only its blur.
ENCLOSED_SHARE = 0.9  # Of a gap in the part. If so much shows a weak pattern, it is a second texture too.
MIN_GAP_PX = 20  # A narrower blank is a gap in the pattern, and stays on the part.
GAP_SPECKLES = 4  # The same in speckle diameters, as coarse speckle has wide dark places.
MIN_ISLAND_PX = 50  # An island that fills under half of such a square is a glint or a mark.
RIM_BLOCKS = 2  # The outline of a part looks like a pattern from this far.
CAPTION_PX = 48  # A camera writes its text within this distance of the frame's edge.
MIN_STROKE_PIXELS = 150  # Speckle has fewer pure black pixels beside pure white ones.
GLARE_PX = 24  # Glare bends the local mean from this far.
COARSE_PX = 7  # A speckle diameter. Larger speckle looks flat from close by.
MIN_ON_PART = 0.5  # Of a cell's pixels, so that its vector speaks for its centre.
MIN_ON_ARM = 0.15  # Of a cell's pixels. With fewer, the fit has too few blocks.
RIM_CELL_BLOCKS = 4  # The outline can outweigh the pattern of a cell this near the background.
RIM_PX = 40  # A rim cell may borrow a motion from this far.
SEAT_COST = 0.1  # Of the part's side. So many more blocks must fit for each block of shift.
MAX_SHOT_NOISE = 0.1  # Of the variance. More noise is the sensor's, and does not grow with the light.
NOISY_SLOPES = 0.2  # The noise's share times the squared speckle diameter. Above it, smoothing helps the fit.

# Proposing a shift
MIN_PEAK_SIGMAS = 5.0  # Above the correlation plane. Chance seldom gives a higher peak.
MIN_ANGLE_SIGMAS = 5.0  # Above the correlation over all angles, for the same reason.
DAMPING = 0.5  # Of the mean magnitude. It keeps frequencies that hold only noise from being raised.
CLOSE_BY_PX = 16  # The reach of the last search, at full resolution.
NEAR_PX = 24  # The reach of the first search for places that look alike.
MIN_BOX_PX = 48  # A smaller box cannot be found at half resolution.
MIN_QUICK_ZNCC = 0.13  # At the nearest whole pixel. A candidate with less is not worth a fit.
QUICK_DOUBT = 4.0  # Over a cell's side. The ZNCC of every second row is seldom so far from that of all rows.
TURNED_SHARE = 0.25  # Of the cells. If so many are lost, the part may have turned.
OWN_WINDOWS = 0.08  # Of the cells at most, so that a hopeless image still ends soon.
MIN_OWN_WINDOWS = 48  # So many cells may have one in a small image too.
SAMPLED_WINDOWS = 12  # So many lost cells are tried first, to see whether the others are worth it.
FEW_LOST = 0.05  # Of the cells. A verdict may excuse so few, so they get every search.

# The Gauss-Newton fit
MAX_STEPS = 16  # A true match converges in far fewer.
MIN_START_ZNCC = 0.05  # A fit that starts lower has no peak to climb.
MIN_STEP_ZNCC = 0.15  # The same after its first step.
MAX_TRAVEL_PX = 1.5  # From the start. A fit that goes further has left its peak.
MAX_TRAVEL_SPECKLES = 0.6  # The same in speckle widths, as coarse speckle has a wide peak.
CONVERGED_PX = 0.015  # A step this small leaves an error far below the noise.
MAX_DISTORTION = 0.3  # A strain. A fit that goes beyond it has run away.
BECOME_AFFINE = 24.0  # Chi-squared of the gradient's four terms. Chance gives it once in 10,000 cells.
STAY_AFFINE = 10.0  # The same for a cell whose neighbour has a gradient: once in 25.
SUPPORT_TO_BEND = 0.75  # Of a cell. With less, a new gradient may only be fitting the other material.
NEW_GRADIENT_PX = 0.25  # Across a cell. A gradient that changes by less is not new.
OUTLIER_MISMATCH = 0.25  # One less the ZNCC. A block that matches better is never an outlier.
OUTLIER_FACTOR = 3.5  # Times the mismatch of the cell's best blocks. An outlier has more.
MAX_TAIL = 4.0  # The frame's speckle area counts for a cell up to this many times the cell's own.

# Accepting a vector
MIN_IN_VIEW = 0.5  # Of a cell, so that its vector speaks for most of it.
OWED_IN_VIEW = 0.6  # Of a cell. A lost one with this much in view is not excused.
MIN_QUALITY = 0.3  # A ZNCC. Below it, a second layer could match as well.
MIN_SUPPORT = 0.55  # Of the pixels in view, so that most of the cell moves with its vector.
MIN_FINE_SHARE = 0.3  # Of the ZNCC. With less in the fine detail, only the lighting matches.
MAX_SIGMA_PX = 0.18  # An error of half a pixel is then rare.
MAX_USUAL_SIGMA_PX = 0.155  # The same for the rms of 5 x 5 cells, which is less noisy.
EVIDENCE_ALONE = 7.0  # Standard deviations above chance, for the best of a whole search window.
EVIDENCE_BESIDE = 4.5  # The same for the one motion that a neighbour predicts.
MIN_SAMPLES = 30  # Independent speckles in a cell, to reach that evidence.
UNLIKE = 0.65  # A match may differ from the cell by this share of what its lookalike does.
TWIN = 0.9  # A ZNCC. A cell this like another place cannot be told from it.
PATTERN = 0.5  # A ZNCC. Where all neighbours are this like other places, the pattern repeats.
UNSMEARED = 0.88  # A ZNCC. A smear that harms the vector leaves less.
MIN_EVENNESS = 0.45  # The slopes' energy that is kept in the worst direction, over that in the best.
SMEARED_SHARE = 0.4  # Of 3 x 3 cells. Fewer lose their detail in one direction by chance.
INTERPOLATION_PX = 0.0002  # An error that is alike in all blocks, so that their scatter does not show it.
ALIASING_PX = 0.003  # The same for speckle that is all finer than the pixels.
UNEVEN_PX = 0.25  # Less motion that is left over inside a cell is within what photographs give.
UNEVEN_FACTOR = 3.8  # Times the mean of what is left around. Noise gives this about once in a frame.
# Of what is left over. At most this joins sigma, so that three sigma cover the peak behind it.
UNEVEN_SHARE = 0.8
SUMMIT_FACTOR = 1.8  # Times a vector's rise over its neighbours. A smooth peak a cell wide is so much higher.
MAX_RISE_PX = 0.4  # A cell can hide no more of a peak without showing a spot.
MAX_BEND = 0.04  # A change of gradient from cell to cell. More is likely a tear.

# Fixed patterns
STILL_PX = 0.25  # A fixed pattern alone reads less.
MIN_ECHO = 0.2  # A correlation. A surface behind the pattern gives up to 0.5.
ECHO_SIGMAS = 2.5  # The same in standard deviations above chance, for small cells.
SECOND_ECHO = 0.5  # Of the highest echo. A surface has one echo each way, and fringes have many.
MAX_STRETCH = 0.12  # Of the correlation peak, as the mean of 5 x 5 cells. One layer gives almost none.
UNMIXED = 0.9  # A ZNCC. A better match is no mix of a still layer and a moving one.
MIXED_PX = 3.0  # Nor is a longer vector, as the two peaks are then apart.
HOT_PIXEL_QUALITY = 0.8  # A ZNCC. Hot pixels alone match a lit reference less well.
POOR_STILL_QUALITY = 0.865  # A ZNCC. Dirt that makes 60% of the pattern gives up to 0.85 with no part at all.
EXACTLY_STILL_PX = 0.002  # A real part moves more than this.
STILL_SIGMAS = 4.8  # Of the part's mean motion. Noise takes a fixed pattern further once in 100,000 parts.
OTHER_SURFACES = 3  # So many must share a pattern, as any two references may show the same surface.
DIRTY_SHARE = 0.2  # Of a cell's variance. A still layer that is stronger can give a vector by itself.
DIRTY_CELLS = 0.02  # Of the part. Fewer dirty cells are within what a verdict may excuse.
SAME_SURFACE = 0.97  # A pattern that is shared this well is one surface shown again.
DRAWN_PX = 0.5  # The part behind the dirt draws its reading this far from zero.
AGEING = 0.4  # Of the smaller of two changes. So much adds to the larger in one surface, and none in three.
MIN_AGEING = 0.05  # Of the larger. Noise adds less.
HELD_PX = 1.5  # A still layer that is strong enough to hold a vector back keeps it shorter than this.
ONE_WAY = 1.7  # A residual's power along the shift over that across, in six squares. One layer gives about 1.
MIMICKED_HOLD = 1.5  # Times a vector. Where one speckle pattern could give the residual, it hides no more.
MAX_HELD_FACTOR = 10  # The shift that a residual amounts to, over the vector. Dirt of 99% gives this.
MIN_CHANGE = 0.01  # Of the pattern's variance. A smaller change may be the camera's own.
MIN_EXCHANGE = 0.03  # The same for a change with no skew, which a surface that only ages gives too.
MAX_SKEW = 0.4  # Of a change. One surface gives 0, and a surface that is gone gives 0.8 or more.
SPECKLE_TAILS = 0.96, 1.07  # A change's variance over its squared mean size, where a normal one has 1.
SPECKLE_DARK_CHANGE = 1.15, 1.9  # A change's variance in dark pixels, over that in bright ones, by rank.
MIN_DARK_CHANGE = 0.3  # The same. Noise gives 1, and less means that dark specks cover the change.
NOISE_DARK_CHANGE = (
    0.8  # A change's variance in dark pixels over bright ones. JPEG noise has long tails, and more.
)
MAX_ONE_LEVEL = 0.1  # Of the pixels. If more have one value, clipping or rounding shapes their change.
LONE_PIXEL = 10.0  # Times the median change. A single pixel that changes by more has flickered.
BLUR_ERROR = 0.5  # Of the variance that a change of focus explains. Its fit leaves less on fine grooves.

# Faint speckle
LINE_SHARE = 0.03  # Of the variance between neighbouring pixels. Weaker row or column noise does no harm.
MAX_LINE_STEP = 0.05  # Of full scale. Larger steps from line to line are no sensor's noise.
LINE_SPREAD = 6.0  # Times the median offset of a line. Noise stays within this, which is four sigma.
FAINT_CONTRAST = 0.15  # Of the level. No speck is dark enough to outweigh stronger speckle.
SPECK_SIGMAS = 4.0  # Below the local level. Speckle itself is never so dark.
SPECK_SHARE = 0.05  # Of the speckle's variance over the whole part. Specks with less mislead no cell.
SPECK_FLOOR = 1.5  # Sigmas below the local level. A speck that is raised to this weighs as speckle does.
MIN_NEIGHBOUR_ZNCC = 0.3  # Of pixels side by side. Noise has none.
MISLED_PX = 0.15  # Between a cell's vectors with specks and without. Less does no harm.

# Narrow peaks
RISE_SIGMAS = 3.7  # Over the cells around. Noise rises so far about twice in 1,000 cells.
MIN_RISE_PX = 0.02  # A smaller rise is within what photographs give.
PEAK_SIGMAS = 5.5  # The same for a peak that counts. Noise gives it in fewer than 1 part in 1,000.
HIDDEN_PEAK = 5.0  # Times a cell's rise. A peak about a cell wide, at its corner, is up to so much higher.
FINE_WINDOW = 0.14  # Of a cell's side. The sigma of the window in which a peak is measured.
FINE_SPECKLES = 1.7  # The same in speckle diameters, as a window with few speckles has wild errors.
MIN_FINE_PX = 6  # The same in pixels.
FINE_PASSES = 3  # With these, a peak that is 0.6 cell sides wide keeps over 90% of its height.
FINE_NOISE = 2.0  # The sigma of that measurement, over that of a cell.
FINE_ERROR = 0.04  # Of the height. The standard error that the window and the interpolation add.

# Spots
CLEARED_MISMATCH = 0.02  # With less in each of the fit's blocks, a cell has no room for a spot.
SLACK_PX = 0.3  # Across a cell. Its gradient may differ from its neighbours' by this much.
BENT_PX = 1.2  # Across a cell. A difference this large is a bulge.
SHADING = 0.05  # Of the root of the light. A local change up to this is put down to the lighting.
OWN_ENERGY = 0.4  # The weight of a block's own pattern, against that of the blocks around it.
MAX_MISMATCH = 2.0  # Of one block, so that no single glint makes a spot.
LEAST_USUAL = 0.1  # A mismatch. Photographs match far better, but their rims and glints do not.
MOST_USUAL = 0.6  # A mismatch. Surface that matches worse is not taken for sound.
SPOT_EVIDENCE = 36.0  # A sum of log-likelihood ratios. The worst group of a sound frame has about half.
BENT_EVIDENCE = 12.0  # The same in a cell whose own fit already shows a bulge.
SURE_FACTOR = 2.2  # A spot is seen reliably if it is expected to give this many times the evidence.
MIN_VALID_SHARE = 0.5  # Of the cells. With fewer, a loss says more about the light than about the part.

# Overlapping cells, strain and rigid motion
WINDOW_SIGMA = 0.5  # Of a cell's side. A wide window and many passes give a sharp cut-off.
PASSES = 24  # With these, a wave that is 1.6 cell sides long keeps 90% of its height.
SMOOTH_PASSES = 2  # With these, the noise is about that of a plain cell.
SHARP_NOISE = 1.65  # A sharp point's sigma over that of a plain cell.
SHARP_SIGMA_PX = 0.09  # A point that would be less certain gives up detail for less noise.
MIN_CALM = 0.85  # Of a point's weight. With less away from tears and spots, it is fitted alone.
TORN_PX = 2.0  # Between two cells' motions where they meet. A bend leaves less.
TEAR_PX = 0.05  # With six sigma. A smaller step between cells counts as strain.
SHARED_NOISE = 0.35  # Of a cell's side. At this distance, the correlation of two errors is 1/e.
RIGID_PX = 0.1  # With three sigma. Cells this close to one motion move as one.
MIN_RIGID_CELLS = 3  # Two cells fit any motion, so nothing would check it.

# A series of references
STRAY_PX = 0.5  # With six sigma. A cell this far from the nearest one's motion is other material.
TEAR_SLOPE = 0.03  # A larger change of slope at one cell is taken for a tear.
GUESSED_PX = 0.2  # The sigma of a motion that is taken from neighbours. Three times this gives a spot.
REACH_CELLS = 0.8  # Of a cell's side. A motion is continued this far past the last cell.
BACK_INSIDE_CELLS = 0.4  # Of a cell's side. A point so far inside the frame has nearly all its cell in view.
MIN_MISLEADING_CELLS = 0.35  # Of a cell's side. A spot of this diameter covers a tenth of a cell.
MISLED_CELLS = 0.4  # Of a cell's side. A cell whose centre is this near such a spot would follow the spot.
FADED = 0.2  # Of the pattern's first strength, relative to the whole part. A place with less is a stain.
RECOVERED = 0.4  # Likewise. A stain with more is gone.
STAIN_WINDOW_PX = 16  # The side of the square in which that strength is measured.
STAIN_SPECKLES = 4  # The same in speckle diameters, as coarse speckle has wide dark places.
